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

# A definition that is kept keeps its constructor, even if the rest of its group loses.
prints '1 extra 111 -1 ' coroc run main.cpp 1.ll larger_group.ll

coroc opt --whole-program alias.coro -o whole.coro
prints 7 coroc run whole.coro
prints 7 coroc run alias.coro
