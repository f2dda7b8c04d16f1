; passes: hoist
; An imported function that demands a defined argument is not speculatable, so its call stays guarded.

; check: fn @hash(ptr noundef) -> i32 simple nomemory
; not: speculatable
; check: branch %c
; check: call @hash

declare i32 @hash(ptr noundef) speculatable nounwind willreturn nosync nofree nocallback memory(none)

define i32 @f(i1 %c, ptr %p) {
entry:
  br i1 %c, label %yes, label %join
yes:
  %r = call i32 @hash(ptr %p)
  br label %join
join:
  %v = phi i32 [ 0, %entry ], [ %r, %yes ]
  ret i32 %v
}
