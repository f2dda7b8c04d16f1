
; A frame has ended if its destroy function is null.
define internal void @coroc.mark.ended(ptr %frame) alwaysinline nounwind {
  %field = getelementptr inbounds i8, ptr %frame, i64 8
  store volatile ptr null, ptr %field
  ret void
}

; A null frame was never made, or is on the heap after all.
define internal void @coroc.check.promise(ptr %frame, ptr %complaint, i64 %length) noinline nounwind {
  %is.made = icmp ne ptr %frame, null
  br i1 %is.made, label %look, label %done
look:
  %field = getelementptr inbounds i8, ptr %frame, i64 8
  %destroy = load volatile ptr, ptr %field
  %is.alive = icmp ne ptr %destroy, null
  br i1 %is.alive, label %stop, label %done
stop:
  %written = call i64 @write(i32 2, ptr %complaint, i64 %length)
  call void @abort()
  unreachable
done:
  ret void
}
