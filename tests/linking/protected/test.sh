# A protected symbol is exported, and cannot be pre-empted.
coroc build lib.cpp
g++ -c main.cpp
for linker in $LINKERS; do
    link $linker -shared lib.o -o lib.so
    g++ main.o "$PWD/lib.so"
    prints 111
done
