# What `llvm.used` and `llvm.compiler.used` list is emitted, and has users that the passes do not see.
marks() { strings "$1" | sed -n 's/.*@(#)//p' | sort | xargs; }
coroc build lib.cpp
prints 'kept-by-the-compiler kept-by-the-linker' marks lib.o
objcopy --globalize-symbol=knob --globalize-symbol=scale lib.o
g++ -c main.cpp
for linker in $LINKERS; do
    link $linker -Wl,--gc-sections main.o lib.o
    prints '7 20 30'
    prints kept-by-the-linker marks a.out
done

echo 'int main() {}' > empty.cpp
coroc opt --passes none lib.cpp -o lib.coro
coroc build --emit exe empty.cpp lib.coro -o whole
prints 'kept-by-the-compiler kept-by-the-linker' marks whole

# File-level assembly is such a user.
echo '[[gnu::noinline]] static int f() asm("named"); static int f() { return 1; }
      int g() { return false ? f() : 0; } int (*h())() { auto unused = f; return nullptr; }
      asm(".set other, named");' > assembly.cpp
coroc build assembly.cpp
nm assembly.o | grep -q ' t named$'
