; Instructions and intrinsics that only an optimiser or another front end emits.

@fmt = private constant [17 x i8] c"%lx %lx %lx %lx\0A\00"
@cells = internal global [4 x i32] [i32 1, i32 2, i32 3, i32 4]
@odd = internal global <{ i8, i56, i8 }> <{ i8 1, i56 -2, i8 3 }>

declare i32 @printf(ptr, ...)

define internal void @show(<4 x i64> %v) noinline {
  %a = extractelement <4 x i64> %v, i32 0
  %b = extractelement <4 x i64> %v, i32 1
  %c = extractelement <4 x i64> %v, i32 2
  %d = extractelement <4 x i64> %v, i32 3
  call i32 (ptr, ...) @printf(ptr @fmt, i64 %a, i64 %b, i64 %c, i64 %d)
  ret void
}

define internal void @show20(<4 x i20> %v) noinline {
  %wide = zext <4 x i20> %v to <4 x i64>
  call void @show(<4 x i64> %wide)
  ret void
}

define internal void @show32(<4 x i32> %v) noinline {
  %wide = zext <4 x i32> %v to <4 x i64>
  call void @show(<4 x i64> %wide)
  ret void
}

define internal void @integers(<4 x i32> %a, <4 x i32> %b, <4 x i32> %n) noinline {
  %x = trunc <4 x i32> %a to <4 x i20>
  %y = trunc <4 x i32> %b to <4 x i20>
  %m = trunc <4 x i32> %n to <4 x i20>
  %small = and <4 x i20> %m, splat (i20 15)
  %1 = call <4 x i32> @llvm.fshl.v4i32(<4 x i32> %a, <4 x i32> %b, <4 x i32> %n)
  call void @show32(<4 x i32> %1)
  %2 = call <4 x i32> @llvm.fshr.v4i32(<4 x i32> %a, <4 x i32> %b, <4 x i32> %n)
  call void @show32(<4 x i32> %2)
  %3 = call <4 x i20> @llvm.fshl.v4i20(<4 x i20> %x, <4 x i20> %y, <4 x i20> %m)
  call void @show20(<4 x i20> %3)
  %4 = call <4 x i20> @llvm.fshr.v4i20(<4 x i20> %x, <4 x i20> %x, <4 x i20> %m)
  call void @show20(<4 x i20> %4)
  %5 = call <4 x i20> @llvm.sshl.sat.v4i20(<4 x i20> %x, <4 x i20> %small)
  call void @show20(<4 x i20> %5)
  %6 = call <4 x i20> @llvm.ushl.sat.v4i20(<4 x i20> %y, <4 x i20> %small)
  call void @show20(<4 x i20> %6)
  %7 = call <4 x i20> @llvm.scmp.v4i20.v4i32(<4 x i32> %a, <4 x i32> %b)
  call void @show20(<4 x i20> %7)
  %8 = call <4 x i32> @llvm.ucmp.v4i32.v4i20(<4 x i20> %x, <4 x i20> %y)
  call void @show32(<4 x i32> %8)
  %9 = call { <4 x i32>, <4 x i1> } @llvm.sadd.with.overflow.v4i32(<4 x i32> %a, <4 x i32> %b)
  %overflows = extractvalue { <4 x i32>, <4 x i1> } %9, 1
  %sums = extractvalue { <4 x i32>, <4 x i1> } %9, 0
  %10 = select <4 x i1> %overflows, <4 x i32> zeroinitializer, <4 x i32> %sums
  call void @show32(<4 x i32> %10)
  %all = bitcast <4 x i20> %x to i80
  %swapped = call i80 @llvm.bswap.i80(i80 %all)
  %11 = bitcast i80 %swapped to <4 x i20>
  call void @show20(<4 x i20> %11)
  ret void
}

define internal void @floats(<4 x float> %a, <4 x float> %b) noinline {
  %1 = call <4 x i20> @llvm.fptosi.sat.v4i20.v4f32(<4 x float> %a)
  call void @show20(<4 x i20> %1)
  %2 = call <4 x i32> @llvm.fptoui.sat.v4i32.v4f32(<4 x float> %b)
  call void @show32(<4 x i32> %2)
  %least = call <4 x float> @llvm.minimum.v4f32(<4 x float> %a, <4 x float> %b)
  %most = call <4 x float> @llvm.maximum.v4f32(<4 x float> %a, <4 x float> %b)
  %numbers = fcmp ord <4 x float> %least, %most
  %both = shufflevector <4 x float> %least, <4 x float> %most, <4 x i32> <i32 0, i32 5, i32 2, i32 7>
  %shown = select <4 x i1> %numbers, <4 x float> %both, <4 x float> splat (float 1.0)
  %3 = bitcast <4 x float> %shown to <4 x i32>
  call void @show32(<4 x i32> %3)
  ret void
}

; The lanes that the mask leaves out lie past the end of @cells.
define internal void @memory(i8 %bits) noinline {
  %packed = alloca i8
  store i8 %bits, ptr %packed
  %eight = load <8 x i1>, ptr %packed
  %mask = shufflevector <8 x i1> %eight, <8 x i1> poison, <4 x i32> <i32 4, i32 5, i32 6, i32 7>
  %third = getelementptr i32, ptr @cells, i64 2
  %1 = call <4 x i32> @llvm.masked.load.v4i32.p0(ptr %third, i32 4, <4 x i1> %mask, <4 x i32> splat (i32 9))
  call void @show32(<4 x i32> %1)
  call void @llvm.masked.store.v4i32.p0(<4 x i32> <i32 7, i32 0, i32 0, i32 0>, ptr %third, i32 4, <4 x i1> %mask)
  %up = atomicrmw uinc_wrap ptr @cells, i32 1 seq_cst
  %down = atomicrmw udec_wrap ptr getelementptr (i32, ptr @cells, i64 3), i32 6 monotonic
  %array = load [4 x i32], ptr @cells
  %changed = insertvalue [4 x i32] %array, i32 8, 1
  store [4 x i32] %changed, ptr @cells
  %2 = load <4 x i32>, ptr @cells, align 4
  call void @show32(<4 x i32> %2)
  %field = getelementptr i8, ptr @odd, i64 1
  %old = load volatile i56, ptr %field, align 1
  %new = sdiv i56 %old, -1
  store volatile i56 %new, ptr %field, align 1
  %whole = load i64, ptr @odd, align 1
  %size = call i64 @llvm.objectsize.i64.p0(ptr null, i1 false, i1 true, i1 false)
  %3 = insertelement <4 x i64> zeroinitializer, i64 %whole, i32 0
  %4 = insertelement <4 x i64> %3, i64 %size, i32 3
  call void @show(<4 x i64> %4)
  ret void
}

define i32 @main() {
  call void @integers(<4 x i32> <i32 305419896, i32 -2, i32 2147483647, i32 3>,
                      <4 x i32> <i32 -1698898192, i32 -2, i32 5, i32 70000>, <4 x i32> <i32 0, i32 37, i32 20, i32 12>)
  call void @floats(<4 x float> <float 0.0, float -0.0, float 0x7FF8000000000000, float -1.0e9>,
                    <4 x float> <float -0.0, float 0.0, float 4294967296.0, float 3.75>)
  call void @memory(i8 48)
  ret i32 0
}
