; Coroutines in shapes that clang does not emit: a suspend with no switch, coro.frame, a promise that
; is read through the handle, and a transfer that is written as a resume before the suspend.
; check-stops: out-of-fuel the run is long

@fmt = private constant [4 x i8] c"%d\0A\00"

declare i32 @printf(ptr, ...)
declare ptr @malloc(i64)
declare void @free(ptr)

; Adds its step to the promise of its partner, and transfers there, until the sum is large.
define internal ptr @player(i32 %step, ptr %partner.cell) presplitcoroutine {
entry:
  %promise = alloca i32
  %id = call token @llvm.coro.id(i32 0, ptr %promise, ptr null, ptr null)
  %size = call i32 @llvm.coro.size.i32()
  %bytes = zext i32 %size to i64
  %memory = call ptr @malloc(i64 %bytes)
  call ptr @llvm.coro.begin(token %id, ptr %memory)
  store i32 0, ptr %promise
  %first = call i8 @llvm.coro.suspend(token none, i1 false)
  br label %decide
decide:
  %how = phi i8 [ %first, %entry ], [ %again, %pass ]
  %suspended = icmp slt i8 %how, 0
  br i1 %suspended, label %out, label %woken
woken:
  %destroyed = icmp eq i8 %how, 1
  br i1 %destroyed, label %cleanup, label %play
play:
  %own = load i32, ptr %promise
  %enough = icmp sgt i32 %own, 3000000
  br i1 %enough, label %last, label %pass
pass:
  %partner = load ptr, ptr %partner.cell
  %theirs = call ptr @llvm.coro.promise(ptr %partner, i32 4, i1 false)
  %sum = add i32 %own, %step
  store i32 %sum, ptr %theirs
  %save = call token @llvm.coro.save(ptr null)
  call void @llvm.coro.resume(ptr %partner)
  %again = call i8 @llvm.coro.suspend(token %save, i1 false)
  br label %decide
last:
  %final = call i8 @llvm.coro.suspend(token none, i1 true)
  switch i8 %final, label %out [ i8 1, label %cleanup ]
cleanup:
  call i32 (ptr, ...) @printf(ptr @fmt, i32 %step)
  %frame = call ptr @llvm.coro.frame()
  %owned = call ptr @llvm.coro.free(token %id, ptr %frame)
  call void @free(ptr %owned)
  br label %out
out:
  %handle = call ptr @llvm.coro.frame()
  call void @llvm.coro.end(ptr %handle, i1 false, token none)
  ret ptr %handle
}

define i32 @main() {
  %a.cell = alloca ptr
  %b.cell = alloca ptr
  %a = call ptr @player(i32 1, ptr %b.cell)
  %b = call ptr @player(i32 2, ptr %a.cell)
  store ptr %a, ptr %a.cell
  store ptr %b, ptr %b.cell
  call void @llvm.coro.resume(ptr %a)
  %done = call i1 @llvm.coro.done(ptr %b)
  %finished = select i1 %done, ptr %b, ptr %a
  %promise = call ptr @llvm.coro.promise(ptr %finished, i32 4, i1 false)
  %total = load i32, ptr %promise
  call i32 (ptr, ...) @printf(ptr @fmt, i32 %total)
  call void @llvm.coro.destroy(ptr %a)
  call void @llvm.coro.destroy(ptr %b)
  ret i32 0
}
