; run
; The result that coro.end has in clang 19 is false in the ramp and true in a resume.
; check: 0
; nextln: 1

@format = private constant [4 x i8] c"%d\0A\00"
@_ZTIi = external constant ptr

declare i32 @printf(ptr, ...)
declare ptr @malloc(i64)
declare ptr @__cxa_allocate_exception(i64)
declare void @__cxa_throw(ptr, ptr, ptr)
declare i32 @__gxx_personality_v0(...)
declare token @llvm.coro.id(i32, ptr, ptr, ptr)
declare i64 @llvm.coro.size.i64()
declare ptr @llvm.coro.begin(token, ptr)
declare i8 @llvm.coro.suspend(token, i1)
declare i1 @llvm.coro.end(ptr, i1, token)
declare void @llvm.coro.resume(ptr)

define internal ptr @throws(i1 %at_once) presplitcoroutine personality ptr @__gxx_personality_v0 {
entry:
  %id = call token @llvm.coro.id(i32 0, ptr null, ptr null, ptr null)
  %size = call i64 @llvm.coro.size.i64()
  %memory = call ptr @malloc(i64 %size)
  %h = call ptr @llvm.coro.begin(token %id, ptr %memory)
  br i1 %at_once, label %throw, label %wait
wait:
  %way = call i8 @llvm.coro.suspend(token none, i1 false)
  switch i8 %way, label %out [ i8 0, label %throw ]
throw:
  %exception = call ptr @__cxa_allocate_exception(i64 4)
  invoke void @__cxa_throw(ptr %exception, ptr @_ZTIi, ptr null) to label %out unwind label %pad
pad:
  %caught = landingpad { ptr, i32 } cleanup
  %in_resume = call i1 @llvm.coro.end(ptr null, i1 true, token none)
  %number = zext i1 %in_resume to i32
  call i32 (ptr, ...) @printf(ptr @format, i32 %number)
  resume { ptr, i32 } %caught
out:
  call i1 @llvm.coro.end(ptr null, i1 false, token none)
  ret ptr %h
}

define i32 @main() personality ptr @__gxx_personality_v0 {
entry:
  invoke ptr @throws(i1 true) to label %wrong unwind label %later
later:
  landingpad { ptr, i32 } catch ptr null
  %h = call ptr @throws(i1 false)
  invoke void @llvm.coro.resume(ptr %h) to label %wrong unwind label %done
done:
  landingpad { ptr, i32 } catch ptr null
  ret i32 0
wrong:
  ret i32 1
}
