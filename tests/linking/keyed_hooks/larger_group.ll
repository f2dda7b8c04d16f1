; A later copy of the group, with a member that the first copy lacks.
$state = comdat any

@state = linkonce_odr global i32 3, comdat
@extra = weak_odr global i32 3, comdat($state)
@text = private constant [7 x i8] c"extra \00"
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [
  { i32, ptr, ptr } { i32 300, ptr @start, ptr @extra }]

declare i32 @printf(ptr, ...)

define internal void @start() {
  call i32 (ptr, ...) @printf(ptr @text)
  ret void
}
