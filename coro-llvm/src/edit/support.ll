
; The bytes to add to a frame so that it can be aligned in a slot that has less alignment than it needs.
define internal i64 @coroc.slack(i64 %needed, i64 %given) alwaysinline nounwind {
  %needs.more = icmp ugt i64 %needed, %given
  %mask = sub i64 %needed, 1
  %slack = select i1 %needs.more, i64 %mask, i64 0
  ret i64 %slack
}

define internal ptr @coroc.align(ptr %slot, i64 %slack) alwaysinline nounwind {
  %address = ptrtoint ptr %slot to i64
  %negated = sub i64 0, %address
  %padding = and i64 %negated, %slack
  %frame = getelementptr inbounds i8, ptr %slot, i64 %padding
  ret ptr %frame
}

define internal i64 @coroc.max(i64 %a, i64 %b) alwaysinline nounwind {
  %is.greater = icmp ugt i64 %a, %b
  %greater = select i1 %is.greater, i64 %a, i64 %b
  ret i64 %greater
}

; What there is to free. LLVM takes a frame for a fresh object that overlaps nothing, so only a write to it keeps a
; read from moving past its end, into the life of the next frame in the slot. The assembly stands in for `free` in that.
; A null frame is one that LLVM has elided itself.
define internal ptr @coroc.release(ptr %frame, i1 %is.on.heap) alwaysinline nounwind {
  %is.null = icmp eq ptr %frame, null
  %is.not.ours = or i1 %is.null, %is.on.heap
  br i1 %is.not.ours, label %not.ours, label %ours
not.ours:
  ret ptr %frame
ours:
  call void asm sideeffect "", "X"(ptr nocapture writeonly %frame) nounwind willreturn nosync nocallback memory(argmem: write, inaccessiblemem: readwrite)
  ret ptr null
}
