; examples/generator.coro, as LLVM IR for lli.

@format = private constant [4 x i8] c"%d\0A\00"

declare i32 @printf(ptr, ...)
declare ptr @malloc(i64)
declare void @free(ptr)

define internal ptr @count(i32 %limit) presplitcoroutine {
entry:
  %promise = alloca i32
  %id = call token @llvm.coro.id(i32 0, ptr %promise, ptr null, ptr null)
  %needed = call i1 @llvm.coro.alloc(token %id)
  br i1 %needed, label %allocate, label %begin
allocate:
  %size = call i64 @llvm.coro.size.i64()
  %allocated = call ptr @malloc(i64 %size)
  br label %begin
begin:
  %memory = phi ptr [ null, %entry ], [ %allocated, %allocate ]
  %self = call ptr @llvm.coro.begin(token %id, ptr %memory)
  br label %loop
loop:
  %i = phi i32 [ 0, %begin ], [ %next, %resumed ]
  %more = icmp slt i32 %i, %limit
  br i1 %more, label %yield, label %done
yield:
  store i32 %i, ptr %promise
  %how = call i8 @llvm.coro.suspend(token none, i1 false)
  switch i8 %how, label %suspended [ i8 0, label %resumed
                                     i8 1, label %release ]
resumed:
  %next = add i32 %i, 1
  br label %loop
done:
  %last = call i8 @llvm.coro.suspend(token none, i1 true)
  switch i8 %last, label %suspended [ i8 0, label %release
                                      i8 1, label %release ]
release:
  %owned = call ptr @llvm.coro.free(token %id, ptr %self)
  call void @free(ptr %owned)
  br label %suspended
suspended:
  call void @llvm.coro.end(ptr %self, i1 false, token none)
  ret ptr %self
}

define i32 @main() {
entry:
  %numbers = call ptr @count(i32 5)
  br label %loop
loop:
  %sum = phi i32 [ 0, %entry ], [ %new_sum, %body ]
  %done = call i1 @llvm.coro.done(ptr %numbers)
  br i1 %done, label %exit, label %body
body:
  %promise = call ptr @llvm.coro.promise(ptr %numbers, i32 4, i1 false)
  %n = load i32, ptr %promise
  call i32 (ptr, ...) @printf(ptr @format, i32 %n)
  %new_sum = add i32 %sum, %n
  call void @llvm.coro.resume(ptr %numbers)
  br label %loop
exit:
  call void @llvm.coro.destroy(ptr %numbers)
  call i32 (ptr, ...) @printf(ptr @format, i32 %sum)
  ret i32 0
}
