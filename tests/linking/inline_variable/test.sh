# An inline variable's initialiser runs only if this object's copy of the variable is kept.
g++ -std=c++20 -O2 -c main.cpp
coroc build lib.cpp
for linker in $LINKERS; do
    link $linker main.o lib.o
    prints '1.414 1'
    link $linker lib.o main.o
    prints '1.414 1'
done

# The JIT takes a library's copy of a variable, and so must not initialise it.
g++ -std=c++20 -O2 -shared -fPIC -Dmain=unused main.cpp lib.cpp -o libfirst.so
prints '1.414 1' coroc run main.cpp -l ./libfirst.so
