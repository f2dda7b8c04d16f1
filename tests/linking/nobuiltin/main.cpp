extern "C" int printf(const char *, ...);
extern "C" unsigned long strlen(const char *);

int main() {
  try {
    strlen("");
  } catch (int thrown) {
    printf("caught %d\n", thrown);
  }
}
