
; The side stack of a recursion is a *chain*: a list of blocks, one for each depth.
;
;   block:  +0 the next deeper block   +8 the room in this one   +16 a frame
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

define internal ptr @coroc.link.below(ptr %link, ptr %frame) alwaysinline nounwind {
  %block = getelementptr i8, ptr %frame, i64 -16
  %is.root = icmp eq ptr %link, null
  %has.no.block = icmp eq ptr %frame, null
  %starts = or i1 %is.root, %has.no.block
  %below = select i1 %starts, ptr inttoptr (i64 1 to ptr), ptr %block
  ret ptr %below
}

; Storage for a frame. It is null, and the coroutine then allocates as its source says, if there is no memory or the frame
; needs more alignment than a block has.
define internal ptr @coroc.take(ptr %cell, { i64, i64 } %answer) alwaysinline nounwind {
  %size = extractvalue { i64, i64 } %answer, 0
  %align = extractvalue { i64, i64 } %answer, 1
  %is.overaligned = icmp ugt i64 %align, 16
  br i1 %is.overaligned, label %refuse, label %look
look:
  %block = load ptr, ptr %cell
  %is.new = icmp eq ptr %block, null
  br i1 %is.new, label %grow, label %measure
measure:
  %room.field = getelementptr inbounds i8, ptr %block, i64 8
  %room = load i64, ptr %room.field
  %fits = icmp ule i64 %size, %room
  br i1 %fits, label %reuse, label %grow
reuse:
  %frame = getelementptr inbounds i8, ptr %block, i64 16
  ret ptr %frame
grow:
  %grown = call ptr @coroc.grow(ptr %cell, i64 %size)
  ret ptr %grown
refuse:
  ret ptr null
}

; Puts a larger block in the cell, with the deeper blocks of the one that was there.
define internal ptr @coroc.grow(ptr %cell, i64 %size) noinline cold nounwind {
  %nothrow = alloca i8
  %bytes = add i64 %size, 16
  %block = call ptr @_ZnwmRKSt9nothrow_t(i64 %bytes, ptr %nothrow)
  %has.failed = icmp eq ptr %block, null
  br i1 %has.failed, label %fail, label %look
look:
  %old = load ptr, ptr %cell
  %is.first = icmp eq ptr %old, null
  br i1 %is.first, label %fill, label %replace
replace:
  %kept = load ptr, ptr %old
  call void @_ZdlPv(ptr %old)
  br label %fill
fill:
  %deeper = phi ptr [ null, %look ], [ %kept, %replace ]
  store ptr %deeper, ptr %block
  store ptr %block, ptr %cell
  %room.field = getelementptr inbounds i8, ptr %block, i64 8
  store i64 %size, ptr %room.field
  %frame = getelementptr inbounds i8, ptr %block, i64 16
  ret ptr %frame
fail:
  ret ptr null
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
  call void @_ZdlPv(ptr %block)
  br label %next
done:
  ret void
}
