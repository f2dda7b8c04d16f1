; passes: all
; Of three tagged loads, two merge and one is unused, which leaves one load with its tag.

; check: fn @twice
; nextln: %a = load i32 %p
; nextln: %sum = add %a, %a
; nextln: return %sum
; nextln: tag value "1" %a
; nextln: }

@one = private constant [2 x i8] c"1\00"
@two = private constant [2 x i8] c"2\00"

declare i32 @llvm.annotation.i32.p0(i32, ptr, ptr, i32)

define i32 @twice(ptr %p) {
  %q = getelementptr i32, ptr %p, i64 1
  %a = load i32, ptr %p
  %a.tagged = call i32 @llvm.annotation.i32.p0(i32 %a, ptr @one, ptr null, i32 0)
  %unused = load i32, ptr %q
  %unused.tagged = call i32 @llvm.annotation.i32.p0(i32 %unused, ptr @two, ptr null, i32 0)
  %b = load i32, ptr %p
  %b.tagged = call i32 @llvm.annotation.i32.p0(i32 %b, ptr @one, ptr null, i32 0)
  %sum = add i32 %a.tagged, %b.tagged
  ret i32 %sum
}
