declare i64 @strlen(ptr)
declare ptr @memchr(ptr, i32, i64) nobuiltin
declare i32 @strcmp(ptr, ptr)
declare ptr @_Znwm(i64) nobuiltin

define void @f(ptr %text) {
  call i64 @strlen(ptr %text) nobuiltin
  call ptr @memchr(ptr %text, i32 0, i64 1)
  call i32 @strcmp(ptr %text, ptr %text)
  call ptr @_Znwm(i64 1) nobuiltin
  ret void
}
