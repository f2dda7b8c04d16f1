
; The side stack of a recursion is a *chain*: a list of blocks, one for each depth.
;
;   block:  +0 the next deeper block   +8 its size   +16 a frame, after any padding
;
; A holder keeps its child's block in a *cell*, and hands that block's first word down as the child's own cell. So a later
; child finds the blocks that an earlier one left. A cell belongs to one slot, and needs no lock. The link that a
; coroutine is given is such a cell, or null in a root, or 1 below a root: that child starts the chain in a cell of its own,
; so that an idle root keeps one block and no more.

define internal ptr @coroc.cell(ptr %link, ptr %own) alwaysinline nounwind {
  %is.inherited = icmp ugt ptr %link, inttoptr (i64 1 to ptr)
  %cell = select i1 %is.inherited, ptr %link, ptr %own
  ret ptr %cell
}

define internal ptr @coroc.link.below(ptr %link, ptr %cell) alwaysinline nounwind {
  %block = load ptr, ptr %cell
  %is.root = icmp eq ptr %link, null
  %below = select i1 %is.root, ptr inttoptr (i64 1 to ptr), ptr %block
  ret ptr %below
}

; Storage for a frame. It throws where the coroutine's own allocation would have.
define internal ptr @coroc.take(ptr %cell, { i64, i64 } %answer) alwaysinline {
start:
  %size = extractvalue { i64, i64 } %answer, 0
  %align = extractvalue { i64, i64 } %answer, 1
  %slack = call i64 @coroc.slack(i64 %align, i64 16)
  %room = add i64 %size, %slack
  %bytes = add i64 %room, 16
  %old = load ptr, ptr %cell
  %is.first = icmp eq ptr %old, null
  br i1 %is.first, label %grow, label %measure
measure:
  %size.field = getelementptr inbounds i8, ptr %old, i64 8
  %old.bytes = load i64, ptr %size.field
  %fits = icmp ule i64 %bytes, %old.bytes
  br i1 %fits, label %done, label %grow
grow:
  %new = call ptr @coroc.grow(ptr %cell, i64 %bytes)
  br label %done
done:
  %block = phi ptr [ %old, %measure ], [ %new, %grow ]
  %body = getelementptr inbounds i8, ptr %block, i64 16
  %frame = call ptr @coroc.align(ptr %body, i64 %slack)
  ret ptr %frame
}

; Puts a larger block in the cell, with the deeper blocks of the one that was there.
define internal ptr @coroc.grow(ptr %cell, i64 %bytes) noinline uwtable {
start:
  %block = call ptr @_Znwm(i64 %bytes)
  %old = load ptr, ptr %cell
  %is.first = icmp eq ptr %old, null
  br i1 %is.first, label %fill, label %replace
replace:
  %kept = load ptr, ptr %old
  call void @coroc.free.block(ptr %old)
  br label %fill
fill:
  %deeper = phi ptr [ null, %start ], [ %kept, %replace ]
  store ptr %deeper, ptr %block
  %size.field = getelementptr inbounds i8, ptr %block, i64 8
  store i64 %bytes, ptr %size.field
  store ptr %block, ptr %cell
  ret ptr %block
}

define internal void @coroc.free.block(ptr %block) alwaysinline nounwind {
  %size.field = getelementptr inbounds i8, ptr %block, i64 8
  %bytes = load i64, ptr %size.field
  call void @DELETE
  ret void
}

; It leaves the cell dangling.
define internal void @coroc.free.chain(ptr %cell) alwaysinline nounwind {
start:
  %first = load ptr, ptr %cell
  br label %next
next:
  %block = phi ptr [ %first, %start ], [ %deeper, %free ]
  %is.end = icmp eq ptr %block, null
  br i1 %is.end, label %done, label %free
free:
  %deeper = load ptr, ptr %block
  call void @coroc.free.block(ptr %block)
  br label %next
done:
  ret void
}
