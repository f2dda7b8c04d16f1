# Where builtins are off, a function's name promises nothing.
$CLANGXX -O2 -fno-builtin -c own.cpp
echo 'extern "C" unsigned long strlen(const char *); int length(char *text) { return strlen(text) * 0; }' > other.cpp
coroc opt --passes none other.cpp -o other.coro
for flag in -fno-builtin -fno-builtin-strlen -ffreestanding; do
    coroc opt --passes none --cxxflag=$flag main.cpp -o main.coro
    # The mark outlasts linking, in either order, with a file that takes `strlen` for the library's.
    for files in main.coro 'main.coro other.coro' 'other.coro main.coro'; do
        coroc build $files -o main.o
        g++ own.o main.o -Wl,--defsym=main=run
        prints 'caught 3'
    done
done

marked() { coroc opt --passes none "$@" | sed -n 's/^fn @\([^(]*\).* nobuiltin.*/\1/p' | xargs; }
prints 'strlen memchr' marked call.ll
prints strlen marked --cxxflag=-fno-builtin-strlen main.cpp
