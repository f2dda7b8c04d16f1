; The exact bits that the language reference gives operations on signed zeros, NaNs and 16-bit floats.
; check-stops: not-modelled `ldexpf`

@format = constant [6 x i8] c"%llx\0A\00"
declare i32 @printf(ptr, ...)

define void @show(i64 %bits) noinline {
  call i32 (ptr, ...) @printf(ptr @format, i64 %bits)
  ret void
}

define void @fabs_half(i16 %a.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %result = call half @llvm.fabs.f16(half %a)
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fabs_bfloat(i16 %a.bits) noinline {
  %a = bitcast i16 %a.bits to bfloat
  %result = call bfloat @llvm.fabs.bf16(bfloat %a)
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fabs_float(i32 %a.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %result = call float @llvm.fabs.f32(float %a)
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @copysign_half(i16 %a.bits, i16 %b.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %b = bitcast i16 %b.bits to half
  %result = call half @llvm.copysign.f16(half %a, half %b)
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @copysign_bfloat(i16 %a.bits, i16 %b.bits) noinline {
  %a = bitcast i16 %a.bits to bfloat
  %b = bitcast i16 %b.bits to bfloat
  %result = call bfloat @llvm.copysign.bf16(bfloat %a, bfloat %b)
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fneg_half(i16 %a.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %result = fneg half %a
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fneg_bfloat(i16 %a.bits) noinline {
  %a = bitcast i16 %a.bits to bfloat
  %result = fneg bfloat %a
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @canonicalize_half(i16 %a.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %result = call half @llvm.canonicalize.f16(half %a)
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @canonicalize_bfloat(i16 %a.bits) noinline {
  %a = bitcast i16 %a.bits to bfloat
  %result = call bfloat @llvm.canonicalize.bf16(bfloat %a)
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @canonicalize_float(i32 %a.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %result = call float @llvm.canonicalize.f32(float %a)
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @minimumnum_half(i16 %a.bits, i16 %b.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %b = bitcast i16 %b.bits to half
  %result = call half @llvm.minimumnum.f16(half %a, half %b)
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @maximumnum_bfloat(i16 %a.bits, i16 %b.bits) noinline {
  %a = bitcast i16 %a.bits to bfloat
  %b = bitcast i16 %b.bits to bfloat
  %result = call bfloat @llvm.maximumnum.bf16(bfloat %a, bfloat %b)
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @minnum_float(i32 %a.bits, i32 %b.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %b = bitcast i32 %b.bits to float
  %result = call float @llvm.minnum.f32(float %a, float %b)
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @maxnum_float(i32 %a.bits, i32 %b.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %b = bitcast i32 %b.bits to float
  %result = call float @llvm.maxnum.f32(float %a, float %b)
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @minimum_half(i16 %a.bits, i16 %b.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %b = bitcast i16 %b.bits to half
  %result = call half @llvm.minimum.f16(half %a, half %b)
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @maximum_float(i32 %a.bits, i32 %b.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %b = bitcast i32 %b.bits to float
  %result = call float @llvm.maximum.f32(float %a, float %b)
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @minimumnum_float(i32 %a.bits, i32 %b.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %b = bitcast i32 %b.bits to float
  %result = call float @llvm.minimumnum.f32(float %a, float %b)
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @maximumnum_half(i16 %a.bits, i16 %b.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %b = bitcast i16 %b.bits to half
  %result = call half @llvm.maximumnum.f16(half %a, half %b)
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @maximumnum_float(i32 %a.bits, i32 %b.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %b = bitcast i32 %b.bits to float
  %result = call float @llvm.maximumnum.f32(float %a, float %b)
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fma_half(i16 %a.bits, i16 %b.bits, i16 %c.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %b = bitcast i16 %b.bits to half
  %c = bitcast i16 %c.bits to half
  %result = call half @llvm.fma.f16(half %a, half %b, half %c)
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fma_bfloat(i16 %a.bits, i16 %b.bits, i16 %c.bits) noinline {
  %a = bitcast i16 %a.bits to bfloat
  %b = bitcast i16 %b.bits to bfloat
  %c = bitcast i16 %c.bits to bfloat
  %result = call bfloat @llvm.fma.bf16(bfloat %a, bfloat %b, bfloat %c)
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fpext_half_float(i16 %a.bits) noinline {
  %a = bitcast i16 %a.bits to half
  %result = fpext half %a to float
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fptrunc_float_half(i32 %a.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %result = fptrunc float %a to half
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @fptrunc_double_bfloat(i64 %a.bits) noinline {
  %a = bitcast i64 %a.bits to double
  %result = fptrunc double %a to bfloat
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @sitofp_i64_bfloat(i64 %a.bits) noinline {
  %a = bitcast i64 %a.bits to i64
  %result = sitofp i64 %a to bfloat
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @uitofp_i64_bfloat(i64 %a.bits) noinline {
  %a = bitcast i64 %a.bits to i64
  %result = uitofp i64 %a to bfloat
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @uitofp_i128_bfloat(i128 %a.bits) noinline {
  %a = bitcast i128 %a.bits to i128
  %result = uitofp i128 %a to bfloat
  %bits = bitcast bfloat %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @reduce_fmin(i32 %a.bits) noinline {
  %a = bitcast i32 %a.bits to <2 x half>
  %result = call half @llvm.vector.reduce.fmin.v2f16(<2 x half> %a)
  %bits = bitcast half %result to i16
  %word = zext i16 %bits to i64
  call void @show(i64 %word)
  ret void
}

define void @ldexp_float(i32 %a.bits, i64 %b.bits) noinline {
  %a = bitcast i32 %a.bits to float
  %b = bitcast i64 %b.bits to i64
  %result = call float @llvm.ldexp.f32.i64(float %a, i64 %b)
  %bits = bitcast float %result to i32
  %word = zext i32 %bits to i64
  call void @show(i64 %word)
  ret void
}

define i32 @main() {
  ; Only the sign bit changes, of a signalling NaN too.
  call void @fabs_half(i16 u0xFD01)
  call void @fabs_bfloat(i16 u0xFF81)
  call void @fabs_float(i32 u0xFF800001)
  call void @copysign_half(i16 u0x7D01, i16 u0xFC01)
  call void @copysign_bfloat(i16 u0xFF81, i16 u0x7FC0)
  call void @fneg_half(i16 u0x7D01)
  call void @fneg_bfloat(i16 u0x7F81)
  ; A signalling NaN becomes quiet, and all else stays.
  call void @canonicalize_half(i16 u0xFC01)
  call void @canonicalize_bfloat(i16 u0x7F81)
  call void @canonicalize_float(i32 u0x7F800001)
  call void @canonicalize_float(i32 u0x80000001)
  call void @canonicalize_half(i16 u0x7C00)
  ; -0 is less than +0.
  call void @minimumnum_half(i16 u0x0, i16 u0x8000)
  call void @maximumnum_bfloat(i16 u0x8000, i16 u0x0)
  call void @minnum_float(i32 u0x0, i32 u0x80000000)
  call void @maxnum_float(i32 u0x80000000, i32 u0x0)
  call void @minimum_half(i16 u0x0, i16 u0x8000)
  call void @maximum_float(i32 u0x80000000, i32 u0x0)
  ; A number wins over any NaN, and two NaNs give a quiet one.
  call void @minimumnum_float(i32 u0x7F800001, i32 u0x3F800000)
  call void @maximumnum_half(i16 u0xBC00, i16 u0x7C01)
  call void @maximumnum_float(i32 u0x7F800001, i32 u0x7F800001)
  call void @minnum_float(i32 u0x3F800000, i32 u0x7FC00000)
  call void @minimum_half(i16 u0x3C00, i16 u0x7C01)
  ; The product is halfway between two numbers, and a tiny addend decides.
  call void @fma_half(i16 u0x6401, i16 u0x3E00, i16 u0x8001)
  call void @fma_half(i16 u0x6401, i16 u0x3E00, i16 u0x0)
  call void @fma_bfloat(i16 u0x3F81, i16 u0x3FC0, i16 u0x8D80)
  call void @fma_bfloat(i16 u0xBF83, i16 u0x3FC0, i16 u0x8D80)
  call void @fma_half(i16 u0x7C00, i16 u0x3C00, i16 u0x3C00)
  call void @fma_half(i16 u0x8000, i16 u0x3C00, i16 u0x8000)
  ; A conversion keeps what fits of a payload.
  call void @fpext_half_float(i16 u0xFD01)
  call void @fptrunc_float_half(i32 u0x7FA02000)
  call void @fptrunc_double_bfloat(i64 u0xFFF4200000000000)
  ; The lowest bit of a long integer decides a tie.
  call void @sitofp_i64_bfloat(i64 u0x4040000000000001)
  call void @sitofp_i64_bfloat(i64 u0xBFBFFFFFFFFFFFFF)
  call void @sitofp_i64_bfloat(i64 u0xFFFFFFFFFFFFFFFD)
  call void @uitofp_i64_bfloat(i64 u0x8080000000000000)
  call void @uitofp_i64_bfloat(i64 u0x8080000000000001)
  call void @uitofp_i128_bfloat(i128 u0x40400000000000000000000000000001)
  ; A reduction orders zeros too, and an exponent is not cut to 32 bits.
  call void @reduce_fmin(i32 u0x80000000)
  call void @ldexp_float(i32 u0x3F800000, i64 u0x100000000)
  ret i32 0
}
