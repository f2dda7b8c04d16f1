# Whichever copy of an inline function wins, code, handlers and unwind tables still fit together.
expected=$'first ticket\n4 1 1 1 5'
coroc build user.cpp -D NAME=one -D ADDRESS=first -o one.o
coroc build -O0 user.cpp -D NAME=two -D ADDRESS=second -o two.o
g++ -std=c++20 -c main.cpp -o gcc.o
$CLANGXX -std=c++20 -O2 -c main.cpp -o clang.o
for linker in $LINKERS; do
    for objects in 'one.o two.o gcc.o' 'two.o one.o clang.o' 'gcc.o one.o two.o' 'clang.o two.o one.o'; do
        link $linker -Wl,--gc-sections $objects
        prints "$expected"
        link $linker $objects
        prints "$expected"
    done
done

# The losing copy's code is gone from the program, with the parts that only it uses.
parts() { nm "$1" | grep -c '_Z5evensv\.resume'; }
coroc build -O0 user.cpp -D NAME=one -D ADDRESS=first -o plain.o
g++ two.o plain.o gcc.o
prints "$expected"
prints 1 parts a.out

# Tools that rewrite objects keep the groups.
ld -r one.o two.o -o joined.o
strip --strip-debug joined.o
g++ gcc.o joined.o
prints "$expected"

arm='--target aarch64-linux-gnu'
coroc build $arm user.cpp -D NAME=one -D ADDRESS=first -o one.o
coroc build $arm -O0 user.cpp -D NAME=two -D ADDRESS=second -o two.o
aarch64-linux-gnu-g++ -std=c++20 -Wl,--fatal-warnings two.o one.o main.cpp
prints "$expected" qemu-aarch64 -L /usr/aarch64-linux-gnu ./a.out
