// The unwinder calls this too, so it throws for only one text.
extern "C" unsigned long strlen(const char *text) {
  if (*text == '!') throw 3;
  unsigned long length = 0;
  while (text[length]) length++;
  return length;
}
