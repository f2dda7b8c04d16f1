# The first copy of a group is kept whole, with its constructors and destructors and no others.
for number in 1 2; do
    sed s/NUMBER/$number/ copy.ll > $number.ll
    coroc build $number.ll
    coroc opt --passes none $number.ll -o $number.coro
done
g++ -c main.cpp
for linker in $LINKERS; do
    link $linker main.o 1.o 2.o
    prints '1 111 -1 '
    link $linker main.o 2.o 1.o
    prints '2 222 -2 '
done

prints '1 111 -1 ' coroc run main.cpp 1.ll 2.ll
prints '2 222 -2 ' coroc run 2.coro 1.coro main.cpp
coroc build 2.ll 1.ll -o both.o
g++ main.o both.o 1.o
prints '2 222 -2 '
