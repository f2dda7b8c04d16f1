extern "C" unsigned long strlen(const char *) { throw 3; }
