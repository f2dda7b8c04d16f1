; passes: all
; A call under a null test leaves its loop with nonnull, and without what the test made true.

; check: fn @sum
; not: loop(
; check: %bits = call @low_bits(%p) as (ptr nonnull) -> i32
; not: noundef
; not: dereferenceable
; check: loop(%i: i32
; not: call

declare i32 @low_bits(ptr) speculatable nounwind willreturn memory(none)

define i32 @sum(ptr %p) {
entry:
  %set = icmp ne ptr %p, null
  br label %loop
loop:
  %i = phi i32 [ 0, %entry ], [ %i.next, %latch ]
  %total = phi i32 [ 0, %entry ], [ %total.next, %latch ]
  br i1 %set, label %guarded, label %latch
guarded:
  %bits = call noundef i32 @low_bits(ptr noundef nonnull dereferenceable(4) %p)
  br label %latch
latch:
  %step = phi i32 [ 0, %loop ], [ %bits, %guarded ]
  %total.next = add i32 %total, %step
  %i.next = add i32 %i, 1
  %again = icmp slt i32 %i.next, 50
  br i1 %again, label %loop, label %exit
exit:
  ret i32 %total.next
}
