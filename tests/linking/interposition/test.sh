# With `-fsemantic-interposition`, an exported definition says nothing of the one that the loader picks.
coroc build --cxxflag=-fsemantic-interposition lib.cpp
g++ -shared lib.o -o lib.so
g++ main.cpp "$PWD/lib.so"
prints '987461 33'

# Without it, bodies are trusted as clang trusts them, but variables are still the loader's to bind.
coroc build lib.cpp
g++ -shared lib.o -o lib.so
prints '923450 33'
