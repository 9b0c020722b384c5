; Launches that nothing waits for are gathered in a batch, up to the call's next other use of its
; stream. Once the same kernels have come a few times, they are replayed as a CUDA graph. Updating a
; node's arguments takes a seventh of the time of a launch, and most need no update.
;
; A batch is words: a %Head, and then for each launch a %Launch and a word for each argument.

declare i32 @memcmp(ptr, ptr, i64)

; The words in use; the launches; the stream; the count of modules unloaded so far, since a new kernel
; may get an old one's handle; and a hash of those two and the functions.
%Head = type { i64, i64, i64, i64, i64 }
; The function, the number of arguments, and the sizes.
%Launch = type { i64, i64, [7 x i64] }
; A recent batch: its hash, when it last came, how often it has, its graph, the executable of that,
; and a copy of the batch that the executable stands for.
%Recent = type { i64, i64, i64, i64, i64, ptr }

@unloads = internal global i64 0
@recent = internal global [${RECENT_BATCHES} x %Recent] zeroinitializer
@recent.clock = internal global i64 0
@recent.lock = internal global i64 0

define void @pymlir_gpu_unload(i64 %module) {
  atomicrmw add ptr @unloads, i64 1 seq_cst
  call i64 @pymlir_gpu_ask(${cu_CtxSynchronize}, i64 0, i64 0, i64 0, i64 0, i64 0)
  call i64 @pymlir_gpu_ask(${cu_ModuleUnload}, i64 %module, i64 0, i64 0, i64 0, i64 0)
  ret void
}

; Fills an array with the address of each of some words.
define internal i64 @point_at(ptr %array, ptr %words, i64 %count) {
start:
  br label %next
next:
  %n = phi i64 [ 0, %start ], [ %following, %point ]
  %is_full = icmp eq i64 %n, %count
  br i1 %is_full, label %done, label %point
point:
  %from = getelementptr i64, ptr %words, i64 %n
  %to = getelementptr ptr, ptr %array, i64 %n
  store ptr %from, ptr %to
  %following = add i64 %n, 1
  br label %next
done:
  %address = ptrtoint ptr %array to i64
  ret i64 %address
}

define internal void @add_to_hash(ptr %batch, i64 %word) {
  %old = call i64 @word(ptr %batch, i64 4)
  %turned = call i64 @llvm.fshl.i64(i64 %old, i64 %old, i64 23)
  %mixed = xor i64 %turned, %word
  %new = mul i64 %mixed, u0x9E3779B97F4A7C15
  call void @set_word(ptr %batch, i64 4, i64 %new)
  ret void
}

define internal ptr @open_batch() {
  %place = call ptr @field(i64 ${batch})
  %old = load ptr, ptr %place
  %is_open = icmp ne ptr %old, null
  br i1 %is_open, label %done, label %open
done:
  ret ptr %old
open: ; A batch goes once it is half full, so the next launch always fits.
  %bytes = mul i64 ${BATCH_WORDS}, 16
  %new = call ptr @malloc(i64 %bytes)
  %stream = call i64 @get(i64 ${stream})
  %unloads = load atomic i64, ptr @unloads seq_cst, align 8
  store %Head { i64 5, i64 0, i64 0, i64 0, i64 1 }, ptr %new
  call void @set_word(ptr %new, i64 2, i64 %stream)
  call void @set_word(ptr %new, i64 3, i64 %unloads)
  call void @add_to_hash(ptr %new, i64 %stream)
  call void @add_to_hash(ptr %new, i64 %unloads)
  store ptr %new, ptr %place
  ret ptr %new
}

; As pymlir_gpu_launch, but `sizes` goes on with a word for each argument.
define void @pymlir_gpu_enqueue(ptr %kernel, ptr %sizes, i64 %count) {
  %observer = call i64 @get(i64 ${observer})
  %is_timed = icmp ne i64 %observer, 0
  %is_due = or i1 %is_timed, ${is_unbatched}
  br i1 %is_due, label %now, label %later
now:
  %array = alloca ptr, i64 %count
  %arguments = getelementptr [7 x i64], ptr %sizes, i64 1
  %parameters = call i64 @point_at(ptr %array, ptr %arguments, i64 %count)
  call void @pymlir_gpu_launch(ptr %kernel, ptr %sizes, i64 %parameters)
  ret void
later:
  %function = call i64 @prepare(ptr %kernel, ptr %sizes)
  %runs = icmp ne i64 %function, 0
  br i1 %runs, label %append, label %done
append:
  %batch = call ptr @open_batch()
  %used = call i64 @word(ptr %batch, i64 0)
  %launch = getelementptr i64, ptr %batch, i64 %used
  call void @set_word(ptr %launch, i64 0, i64 %function)
  call void @set_word(ptr %launch, i64 1, i64 %count)
  call void @add_to_hash(ptr %batch, i64 %function)
  %rest = getelementptr %Launch, ptr %launch, i64 0, i32 2
  %words = add i64 %count, 7
  %bytes = mul i64 %words, 8
  call void @llvm.memcpy.p0.p0.i64(ptr %rest, ptr %sizes, i64 %bytes, i1 false)
  %taken = add i64 %words, 2
  %total = add i64 %used, %taken
  %earlier = call i64 @word(ptr %batch, i64 1)
  %launches = add i64 %earlier, 1
  call void @set_word(ptr %batch, i64 0, i64 %total)
  call void @set_word(ptr %batch, i64 1, i64 %launches)
  call void @set(i64 ${is_idle}, i64 0)
  %is_long = icmp uge i64 %total, ${BATCH_WORDS}
  %is_many = icmp uge i64 %launches, ${BATCH_LAUNCHES}
  %is_full = or i1 %is_long, %is_many
  br i1 %is_full, label %submit, label %done
submit:
  call void @flush()
  br label %done
done:
  ret void
}

define internal void @release_all(ptr %first) {
start:
  br label %next
next:
  %node = phi ptr [ %first, %start ], [ %following, %release ]
  %is_end = icmp eq ptr %node, null
  br i1 %is_end, label %done, label %release
release:
  %live = load %Live, ptr %node
  %following = extractvalue %Live %live, 0
  %address = extractvalue %Live %live, 1
  %pool = extractvalue %Live %live, 2
  call void @free(ptr %node)
  call void @pymlir_gpu_release(i64 %address, i64 %pool)
  br label %next
done:
  ret void
}

; Frees a temporary. A small one waits for the end of the batch, so as not to cut that short.
define internal void @retire(ptr %node) {
  %head = call ptr @field(i64 ${retired})
  %first = load ptr, ptr %head
  store ptr %first, ptr %node
  store ptr %node, ptr %head
  %size = call i64 @word(ptr %node, i64 3)
  %earlier = call i64 @get(i64 ${retired_bytes})
  %bytes = add i64 %earlier, %size
  call void @set(i64 ${retired_bytes}, i64 %bytes)
  %batch = call i64 @get(i64 ${batch})
  %is_open = icmp ne i64 %batch, 0
  %is_little = icmp ule i64 %bytes, ${RETIRED_BYTES}
  %waits = and i1 %is_open, %is_little
  br i1 %waits, label %done, label %now
now:
  call void @flush()
  br label %done
done:
  ret void
}

; Gives the driver what the call has gathered, even after a failure: it came before that.
define internal void @flush() noinline {
  %place = call ptr @field(i64 ${batch})
  %batch = load ptr, ptr %place
  %is_empty = icmp eq ptr %batch, null
  br i1 %is_empty, label %done, label %submit
submit:
  store ptr null, ptr %place
  %is_replayed = call i1 @replay(ptr %batch)
  br i1 %is_replayed, label %close, label %one_by_one
one_by_one:
  call i1 @for_each(ptr %batch, ptr @start_one, ptr null)
  br label %close
close:
  call void @free(ptr %batch)
  br label %done
done:
  %head = call ptr @field(i64 ${retired})
  %retired = load ptr, ptr %head
  store ptr null, ptr %head
  call void @set(i64 ${retired_bytes}, i64 0)
  call void @release_all(ptr %retired)
  ret void
}

; Calls `visit` with each launch, its number and its parameters, while that gives true.
define internal i1 @for_each(ptr %batch, ptr %visit, ptr %state) noinline {
start:
  %array = alloca [${BATCH_ARGUMENTS} x ptr]
  %first = getelementptr %Head, ptr %batch, i64 1
  %used = call i64 @word(ptr %batch, i64 0)
  %end = getelementptr i64, ptr %batch, i64 %used
  br label %next
next:
  %launch = phi ptr [ %first, %start ], [ %following, %next ]
  %n = phi i64 [ 0, %start ], [ %visited, %next ]
  %count = call i64 @word(ptr %launch, i64 1)
  %arguments = getelementptr %Launch, ptr %launch, i64 1
  %parameters = call i64 @point_at(ptr %array, ptr %arguments, i64 %count)
  %worked = call i1 %visit(ptr %batch, ptr %launch, i64 %n, i64 %parameters, ptr %state)
  %visited = add i64 %n, 1
  %following = getelementptr i64, ptr %arguments, i64 %count
  %has_more = icmp ne ptr %following, %end
  %goes_on = and i1 %worked, %has_more
  br i1 %goes_on, label %next, label %done
done:
  ret i1 %worked
}

define internal i1 @start_one(ptr %batch, ptr %launch, i64 %n, i64 %parameters, ptr %state) {
  %function = call i64 @word(ptr %launch, i64 0)
  %sizes = getelementptr %Launch, ptr %launch, i64 0, i32 2
  %worked = call i1 @start_kernel(i64 %function, ptr %sizes, i64 %parameters)
  ret i1 %worked
}

; Fills a CUDA_KERNEL_NODE_PARAMS, whose sizes have 32 bits.
define internal i64 @describe(ptr %node, ptr %launch, i64 %parameters) {
  %function = call i64 @word(ptr %launch, i64 0)
  %sizes = getelementptr %Launch, ptr %launch, i64 0, i32 2
  %wide = load <7 x i64>, ptr %sizes, align 8
  %narrow = trunc <7 x i64> %wide to <7 x i32>
  %narrow.place = getelementptr i64, ptr %node, i64 1
  store [7 x i64] zeroinitializer, ptr %node
  store i64 %function, ptr %node
  store <7 x i32> %narrow, ptr %narrow.place, align 8
  call void @set_word(ptr %node, i64 5, i64 %parameters)
  %address = ptrtoint ptr %node to i64
  ret i64 %address
}

; A %Recent's word for the node of its nth launch. It has them after its copy.
define internal ptr @node_of(ptr %own, i64 %n) {
  %copy.place = getelementptr %Recent, ptr %own, i64 0, i32 5
  %copy = load ptr, ptr %copy.place
  %used = call i64 @word(ptr %copy, i64 0)
  %place = getelementptr i64, ptr %copy, i64 %used
  %node = getelementptr i64, ptr %place, i64 %n
  ret ptr %node
}

define internal i1 @add_node(ptr %batch, ptr %launch, i64 %n, i64 %parameters, ptr %own) {
  %record = alloca [7 x i64]
  %described = call i64 @describe(ptr %record, ptr %launch, i64 %parameters)
  %graph = call i64 @word(ptr %own, i64 3)
  %node = call ptr @node_of(ptr %own, i64 %n)
  %place = ptrtoint ptr %node to i64
  %last = sub i64 %place, 8
  %count = call i64 @llvm.umin.i64(i64 %n, i64 1)
  %dependencies = mul i64 %last, %count
  %status = call i64 @pymlir_gpu_ask(${cu_GraphAddKernelNode}, i64 %place, i64 %graph, i64 %dependencies, i64 %count, i64 %described)
  %worked = icmp eq i64 %status, 0
  ret i1 %worked
}

; Gives a node the launch's sizes and arguments. Launches of the graph that are queued keep theirs.
define internal i1 @update_node(ptr %batch, ptr %launch, i64 %n, i64 %parameters, ptr %own) {
  %record = alloca [7 x i64]
  %copy = call i64 @word(ptr %own, i64 5)
  %batch.address = ptrtoint ptr %batch to i64
  %launch.address = ptrtoint ptr %launch to i64
  %offset = sub i64 %launch.address, %batch.address
  %old.address = add i64 %copy, %offset
  %old = inttoptr i64 %old.address to ptr
  %kernels = call i32 @memcmp(ptr %old, ptr %launch, i64 16)
  %is_alike = icmp eq i32 %kernels, 0
  br i1 %is_alike, label %compare, label %no
no:
  ret i1 false
compare:
  %count = call i64 @word(ptr %launch, i64 1)
  %words = add i64 %count, 9
  %bytes = mul i64 %words, 8
  %order = call i32 @memcmp(ptr %old, ptr %launch, i64 %bytes)
  %is_same = icmp eq i32 %order, 0
  br i1 %is_same, label %yes, label %change
change:
  %described = call i64 @describe(ptr %record, ptr %launch, i64 %parameters)
  %executable = call i64 @word(ptr %own, i64 4)
  %place = call ptr @node_of(ptr %own, i64 %n)
  %node = load i64, ptr %place
  %status = call i64 @pymlir_gpu_ask(${cu_GraphExecKernelNodeSetParams}, i64 %executable, i64 %node, i64 %described, i64 0, i64 0)
  %worked = icmp eq i64 %status, 0
  br i1 %worked, label %note, label %no
note:
  call void @llvm.memcpy.p0.p0.i64(ptr %old, ptr %launch, i64 %bytes, i1 false)
  br label %yes
yes:
  ret i1 true
}

; Node by node, and not by a capture, during which no thread could wait for the device.
define internal void @make_graph(ptr %batch, ptr %own) {
  %used = call i64 @word(ptr %batch, i64 0)
  %bytes = mul i64 %used, 8
  %room = mul i64 %used, 9 ; A launch has nine words or more, and its node takes one.
  %copy = call ptr @malloc(i64 %room)
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %batch, i64 %bytes, i1 false)
  %copy.place = getelementptr %Recent, ptr %own, i64 0, i32 5
  store ptr %copy, ptr %copy.place
  %graph = call i64 @look_up(${cu_GraphCreate}, i64 0, i64 0)
  call void @set_word(ptr %own, i64 3, i64 %graph)
  %is_whole = call i1 @for_each(ptr %batch, ptr @add_node, ptr %own)
  br i1 %is_whole, label %instantiate, label %done
instantiate:
  %executable = call i64 @look_up(${cu_GraphInstantiateWithFlags}, i64 %graph, i64 0)
  call void @set_word(ptr %own, i64 4, i64 %executable)
  br label %done
done:
  ret void
}

; The driver lets a launch that is under way finish.
define internal void @destroy(ptr %function, i64 %handle) {
  %exists = icmp ne i64 %handle, 0
  br i1 %exists, label %ask, label %done
ask:
  call i64 @pymlir_gpu_ask(ptr %function, i64 %handle, i64 0, i64 0, i64 0, i64 0)
  br label %done
done:
  ret void
}

; The %Recent with this hash, which takes the place of the stalest if there is none.
define internal ptr @recall(i64 %hash) {
start:
  br label %next
next:
  %own = phi ptr [ @recent, %start ], [ %following, %other ]
  %stalest = phi ptr [ @recent, %start ], [ %staler, %other ]
  %own.hash = call i64 @word(ptr %own, i64 0)
  %is_found = icmp eq i64 %own.hash, %hash
  br i1 %is_found, label %found, label %other
found:
  ret ptr %own
other:
  %own.time = call i64 @word(ptr %own, i64 1)
  %stalest.time = call i64 @word(ptr %stalest, i64 1)
  %is_staler = icmp ult i64 %own.time, %stalest.time
  %staler = select i1 %is_staler, ptr %own, ptr %stalest
  %following = getelementptr %Recent, ptr %own, i64 1
  %is_end = icmp eq ptr %following, getelementptr (%Recent, ptr @recent, i64 ${RECENT_BATCHES})
  br i1 %is_end, label %evict, label %next
evict:
  %old = load %Recent, ptr %staler
  %graph = extractvalue %Recent %old, 3
  %executable = extractvalue %Recent %old, 4
  %copy = extractvalue %Recent %old, 5
  call void @destroy(${cu_GraphExecDestroy}, i64 %executable)
  call void @destroy(${cu_GraphDestroy}, i64 %graph)
  call void @free(ptr %copy)
  store %Recent zeroinitializer, ptr %staler
  store i64 %hash, ptr %staler
  ret ptr %staler
}

; An executable graph for a batch whose kernels have come often enough to pay for one; else 0.
define internal i64 @graph_for(ptr %batch) {
  %hash = call i64 @word(ptr %batch, i64 4)
  %own = call ptr @recall(i64 %hash)
  %time = load i64, ptr @recent.clock
  %now = add i64 %time, 1
  store i64 %now, ptr @recent.clock
  call void @set_word(ptr %own, i64 1, i64 %now)
  %earlier = call i64 @word(ptr %own, i64 2)
  %times = add i64 %earlier, 1
  call void @set_word(ptr %own, i64 2, i64 %times)
  %is_due = icmp eq i64 %times, ${REPEATS}
  br i1 %is_due, label %make, label %look
make:
  call void @make_graph(ptr %batch, ptr %own)
  br label %look
look:
  %executable = call i64 @word(ptr %own, i64 4)
  %exists = icmp ne i64 %executable, 0
  br i1 %exists, label %compare, label %none
compare:
  %copy.place = getelementptr %Recent, ptr %own, i64 0, i32 5
  %copy = load ptr, ptr %copy.place
  %heads = call i32 @memcmp(ptr %copy, ptr %batch, i64 40)
  %is_alike = icmp eq i32 %heads, 0
  br i1 %is_alike, label %update, label %none
update:
  %is_current = call i1 @for_each(ptr %batch, ptr @update_node, ptr %own)
  %result = select i1 %is_current, i64 %executable, i64 0
  ret i64 %result
none:
  ret i64 0
}

; Gives whether it has launched the batch as a graph. It never waits for another thread.
define internal i1 @replay(ptr %batch) {
start:
  %launches = call i64 @word(ptr %batch, i64 1)
  %stream = call i64 @word(ptr %batch, i64 2)
  %is_long = icmp uge i64 %launches, ${GRAPH_LAUNCHES}
  br i1 %is_long, label %ask, label %no
no:
  ret i1 false
ask:
  %captured = call i64 @pymlir_gpu_is_capturing(i64 %stream)
  %is_free = icmp eq i64 %captured, 0
  br i1 %is_free, label %lock, label %no
lock:
  %held = atomicrmw xchg ptr @recent.lock, i64 1 acquire
  %is_ours = icmp eq i64 %held, 0
  br i1 %is_ours, label %find, label %no
find:
  %mode = call i64 @swap_capture_mode(i64 ${RELAXED_CAPTURE})
  %graph = call i64 @graph_for(ptr %batch)
  call i64 @swap_capture_mode(i64 %mode)
  %exists = icmp ne i64 %graph, 0
  br i1 %exists, label %launch, label %unlock
launch:
  %status = call i64 @pymlir_gpu_ask(${cu_GraphLaunch}, i64 %graph, i64 %stream, i64 0, i64 0, i64 0)
  call void @check(${cu_GraphLaunch}, i64 %status)
  br label %unlock
unlock:
  store atomic i64 0, ptr @recent.lock release, align 8
  ret i1 %exists
}
