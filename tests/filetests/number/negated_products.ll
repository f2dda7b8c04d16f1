; passes: dead-code
; Clang's forms of c - a * b and a * b - c need no negation.

; check: fn @products
; nextln: $(first=%\w+) = fmul %a, %b
; nextln: %less = fsub %c, $first
; nextln: $(second=%\w+) = fmul %a, %b
; nextln: fsub $second, %less
; nextln: return
define double @products(double %a, double %b, double %c) {
  %minus_a = fneg double %a
  %less = call double @llvm.fmuladd.f64(double %minus_a, double %b, double %c)
  %minus_less = fneg double %less
  %result = call double @llvm.fmuladd.f64(double %a, double %b, double %minus_less)
  ret double %result
}

declare double @llvm.fmuladd.f64(double, double, double)
