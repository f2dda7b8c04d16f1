// The SSE2 intrinsics that hash tables and parsers use.
// not-with: --target=aarch64-linux-gnu which has no SSE
#include <cstdio>

#include <emmintrin.h>

void print(__m128i value) { std::printf("%016llx%016llx\n", value[1], value[0]); }

int main() {
  volatile int three = 3, forty = 40;
  const __m128i text = _mm_loadu_si128(reinterpret_cast<const __m128i*>("one,two,three,4,"));
  const __m128i numbers = _mm_set_epi32(-70000, 70000, -three, 300);
  const __m128 floats = _mm_cvtepi32_ps(numbers);
  std::printf("%x %x\n", _mm_movemask_epi8(_mm_cmpeq_epi8(text, _mm_set1_epi8(','))), _mm_movemask_ps(floats));
  print(_mm_slli_epi32(numbers, three) ^ _mm_srli_epi64(text, forty) ^ _mm_srli_epi16(text, forty));
  print(_mm_srai_epi32(numbers, forty) ^ _mm_srai_epi16(numbers, three));
  print(_mm_packus_epi16(_mm_packs_epi32(numbers, numbers), _mm_packs_epi16(numbers, text)));
  print(_mm_castps_si128(_mm_min_ps(_mm_max_ps(floats, _mm_setzero_ps()), _mm_set1_ps(1000))));
  _mm_pause();
  _mm_mfence();
}
