extern "C" int printf(const char *, ...);
extern "C" unsigned long strlen(const char *);

extern "C" int run() {
  try {
    strlen("!");
  } catch (int thrown) {
    printf("caught %d\n", thrown);
  }
  return 0;
}
