__attribute__((used)) inline int exported_inline() { return 7; }
__attribute__((used)) static const char version[] = "@(#)kept-by-the-compiler";
__attribute__((used, retain)) static const char licence[] = "@(#)kept-by-the-linker";
static const char unused[] = "@(#)dropped";

// The test makes these two global behind the compiler's back.
__attribute__((used)) static int knob asm("knob") = 1;
__attribute__((used, noinline)) static int scale(int ignored, int factor) asm("scale");
static int scale(int, int factor) { return factor * knob; }

int twice_the_knob() { return scale(0, 2); }
