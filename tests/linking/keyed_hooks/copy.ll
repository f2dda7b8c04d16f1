; Nothing guards these hooks, so each copy that ran would print. NUMBER tells the copies apart.
$state = comdat any

@state = linkonce_odr global i32 NUMBER, comdat
@partner = linkonce_odr global i32 NUMBER, comdat($state)
@elsewhere = external global i32
@format = private constant [4 x i8] c"%d \00"
@llvm.global_ctors = appending global [2 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 200, ptr @start, ptr @state },
  { i32, ptr, ptr } { i32 200, ptr @start, ptr @elsewhere }]
@llvm.global_dtors = appending global [1 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 65535, ptr @stop, ptr @state }]

declare i32 @printf(ptr, ...)

define internal void @start() comdat($state) {
  call i32 (ptr, ...) @printf(ptr @format, i32 NUMBER)
  ret void
}

define internal void @stop() {
  call i32 (ptr, ...) @printf(ptr @format, i32 -NUMBER)
  ret void
}

define i32 @strong() comdat($state) {
  ret i32 NUMBER
}
