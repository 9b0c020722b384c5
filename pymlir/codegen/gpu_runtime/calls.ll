; Memory, launches and events on a GPU. Addresses and handles are i64s.
;
; All work goes to the stream of the thread's current call. The first failure stays in that call's
; record and turns what follows into nothing, so host code tests once after each op.

declare ptr @dlsym(ptr, ptr)
declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @pthread_getspecific(i32)
declare i32 @pthread_setspecific(i32, ptr)

; The loader sets these: the driver's handle, and the key of each thread's call.
@pymlir.gpu.library = global ptr null
@pymlir.gpu.key = global i32 0

; A function of the driver: its address once known, and its name.
%Function = type { ptr, ptr }
; A temporary of the call: the next, its address, its pool or 0, and its bytes.
%Live = type { ptr, i64, i64, i64 }

@last_error = private constant [16 x i8] c"hipGetLastError\00"
@missing = private constant [48 x i8] c"the driver is too old: it lacks a function used\00"
@bad_sizes = private constant [50 x i8] c"the launch's sizes are beyond the device's limits\00"
@too_large = private constant [60 x i8] c"the launch needs more work-group memory than the device has\00"
@no_reach = private constant [53 x i8] c"a kernel is given host memory, which it cannot reach\00"

; Records.

define internal ptr @field(i64 %number) {
  %key = load i32, ptr @pymlir.gpu.key
  %call = call ptr @pthread_getspecific(i32 %key)
  %place = getelementptr i64, ptr %call, i64 %number
  ret ptr %place
}

define internal i64 @word(ptr %record, i64 %number) {
  %place = getelementptr i64, ptr %record, i64 %number
  %value = load i64, ptr %place
  ret i64 %value
}

define internal void @set_word(ptr %record, i64 %number, i64 %value) {
  %place = getelementptr i64, ptr %record, i64 %number
  store i64 %value, ptr %place
  ret void
}

define internal i64 @get(i64 %number) {
  %place = call ptr @field(i64 %number)
  %value = load i64, ptr %place
  ret i64 %value
}

define internal void @set(i64 %number, i64 %value) {
  %place = call ptr @field(i64 %number)
  store i64 %value, ptr %place
  ret void
}

define internal i64 @of_device(i64 %number) {
  %place = call ptr @field(i64 ${device})
  %device = load ptr, ptr %place
  %value = call i64 @word(ptr %device, i64 %number)
  ret i64 %value
}

; Failures, and the way into the driver.

define i1 @pymlir_gpu_is_fine() {
  %failure = call i64 @get(i64 ${failure})
  %fine = icmp eq i64 %failure, 0
  ret i1 %fine
}

; Keeps a message, or the name of a function with the status that it gave.
define internal i1 @require(i1 %holds, ptr %text, i64 %status) {
  %fine = call i1 @pymlir_gpu_is_fine()
  %first = select i1 %holds, i1 false, i1 %fine
  br i1 %first, label %keep, label %done
keep:
  %address = ptrtoint ptr %text to i64
  call void @set(i64 ${failure}, i64 %address)
  call void @set(i64 ${status}, i64 %status)
  call void @pymlir_gpu_report()
  br label %done
done:
  %both = and i1 %holds, %fine
  ret i1 %both
}

define internal ptr @find(ptr %function) {
  %known = load atomic ptr, ptr %function monotonic, align 8
  %is_new = icmp eq ptr %known, null
  br i1 %is_new, label %search, label %done
done:
  ret ptr %known
search:
  %record = load %Function, ptr %function
  %name = extractvalue %Function %record, 1
  %library = load ptr, ptr @pymlir.gpu.library
  %found = call ptr @dlsym(ptr %library, ptr %name)
  store atomic ptr %found, ptr %function monotonic, align 8
  ret ptr %found
}

; HIP keeps an error for the thread, where PyTorch would take it for its own.
define internal void @forget(i32 %status) {
  %failed = icmp ne i32 %status, 0
  %kept = and i1 %failed, ${is_hip}
  br i1 %kept, label %clear, label %done
clear:
  %library = load ptr, ptr @pymlir.gpu.library
  %take = call ptr @dlsym(ptr %library, ptr @last_error)
  %old = call i32 %take()
  br label %done
done:
  ret void
}

; Calls the driver, and gives its status. A function ignores the arguments that it does not take.
define i64 @pymlir_gpu_ask(ptr %function, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e) noinline {
  %address = call ptr @find(ptr %function)
  %exists = icmp ne ptr %address, null
  br i1 %exists, label %call, label %lacking
lacking:
  call i1 @require(i1 false, ptr @missing, i64 0)
  ret i64 -1
call:
  %status = call i32 %address(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e)
  call void @forget(i32 %status)
  %wide = zext i32 %status to i64
  ret i64 %wide
}

define internal void @check(ptr %function, i64 %status) {
  %record = load %Function, ptr %function
  %name = extractvalue %Function %record, 1
  %worked = icmp eq i64 %status, 0
  call i1 @require(i1 %worked, ptr %name, i64 %status)
  ret void
}

; Calls the driver unless something has failed, and keeps its failure.
define void @pymlir_gpu_do(ptr %function, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e) noinline {
  %fine = call i1 @pymlir_gpu_is_fine()
  br i1 %fine, label %call, label %done
call:
  %status = call i64 @pymlir_gpu_ask(ptr %function, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e)
  call void @check(ptr %function, i64 %status)
  br label %done
done:
  ret void
}

; The same, for a function whose first argument is the place of its result. Gives 0 if it fails.
define i64 @pymlir_gpu_make(ptr %function, i64 %a, i64 %b, i64 %c, i64 %d) noinline {
  %slot = alloca i64
  store i64 0, ptr %slot
  %place = ptrtoint ptr %slot to i64
  call void @pymlir_gpu_do(ptr %function, i64 %place, i64 %a, i64 %b, i64 %c, i64 %d)
  %value = load i64, ptr %slot
  %fine = call i1 @pymlir_gpu_is_fine()
  %result = select i1 %fine, i64 %value, i64 0
  ret i64 %result
}

; The stream, for work that is to follow all of the call's so far.
define internal i64 @use_stream() {
  call void @flush()
  call void @set(i64 ${is_idle}, i64 0)
  %stream = call i64 @get(i64 ${stream})
  ret i64 %stream
}

; For a function that queues work, and takes the stream after three arguments.
define internal void @queue(ptr %function, i64 %a, i64 %b, i64 %c) {
  %stream = call i64 @use_stream()
  call void @pymlir_gpu_do(ptr %function, i64 %a, i64 %b, i64 %c, i64 %stream, i64 0)
  ret void
}

; Calls.

; From one context (for HIP, device) to another.
define internal void @switch(i64 %old, i64 %new) {
  %same = icmp eq i64 %old, %new
  br i1 %same, label %done, label %change
change:
  %status = call i64 @pymlir_gpu_ask(${cu_CtxSetCurrent}, i64 %new, i64 0, i64 0, i64 0, i64 0)
  call void @check(${cu_CtxSetCurrent}, i64 %status)
  br label %done
done:
  ret void
}

define internal void @enter(ptr %call) {
  %key = load i32, ptr @pymlir.gpu.key
  %outer = call ptr @pthread_getspecific(i32 %key)
  %outer.address = ptrtoint ptr %outer to i64
  call i32 @pthread_setspecific(i32 %key, ptr %call)
  call void @set(i64 ${outer}, i64 %outer.address)
  %callers = call i64 @pymlir_gpu_make(${cu_CtxGetCurrent}, i64 0, i64 0, i64 0, i64 0)
  call void @set(i64 ${callers_context}, i64 %callers)
  %own = call i64 @of_device(i64 ${context})
  call void @switch(i64 %callers, i64 %own)
  ret void
}

; Does nothing for a call that has been left.
define void @pymlir_gpu_leave(ptr %call) {
  %current = call ptr @field(i64 0)
  %is_open = icmp eq ptr %current, %call
  br i1 %is_open, label %close, label %done
close:
  call void @flush()
  %own = call i64 @of_device(i64 ${context})
  %callers = call i64 @get(i64 ${callers_context})
  call void @switch(i64 %own, i64 %callers)
  %place = call ptr @field(i64 ${outer})
  %outer = load ptr, ptr %place
  %key = load i32, ptr @pymlir.gpu.key
  call i32 @pthread_setspecific(i32 %key, ptr %outer)
  br label %done
done:
  ret void
}

; Runs the entry that a call's record names.
define void @pymlir_gpu_run(ptr %call) {
  %entry.place = getelementptr i64, ptr %call, i64 ${entry}
  %entry = load ptr, ptr %entry.place
  %arguments = call i64 @word(ptr %call, i64 ${arguments})
  %results = call i64 @word(ptr %call, i64 ${results})
  call void @enter(ptr %call)
  call void %entry(i64 %arguments, i64 %results)
  %live = call i64 @get(i64 ${live})
  %has_some = icmp ne i64 %live, 0
  br i1 %has_some, label %note, label %done
note: ; Whether what is left belongs to a graph.
  %stream = call i64 @get(i64 ${stream})
  %captured = call i64 @pymlir_gpu_is_capturing(i64 %stream)
  call void @set(i64 ${is_captured}, i64 %captured)
  br label %done
done:
  call void @pymlir_gpu_leave(ptr %call)
  ret void
}

; Runs one function of this file as a call of its own.
define i64 @pymlir_gpu_perform(ptr %call, ptr %function, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f) {
  call void @enter(ptr %call)
  %result = call i64 %function(i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f)
  call void @pymlir_gpu_leave(ptr %call)
  ret i64 %result
}

; Not 0 if the stream's work is being recorded in a graph, or would spoil such a recording.
define i64 @pymlir_gpu_is_capturing(i64 %stream) {
  %slot = alloca i64
  store i64 0, ptr %slot
  %place = ptrtoint ptr %slot to i64
  %status = call i64 @pymlir_gpu_ask(${cu_StreamIsCapturing}, i64 %stream, i64 %place, i64 0, i64 0, i64 0)
  %state = load i64, ptr %slot
  %either = or i64 %status, %state
  ret i64 %either
}

; Records an event unless the stream is being captured, and gives whether it did.
define i64 @pymlir_gpu_mark(i64 %event) {
  %stream = call i64 @get(i64 ${stream})
  %captured = call i64 @pymlir_gpu_is_capturing(i64 %stream)
  %is_free = icmp eq i64 %captured, 0
  br i1 %is_free, label %record, label %done
record:
  call void @mgpuEventRecord(i64 %event)
  br label %done
done:
  %did = zext i1 %is_free to i64
  ret i64 %did
}

define void @pymlir_gpu_wait() {
  %idle = call i64 @get(i64 ${is_idle})
  %is_idle = icmp ne i64 %idle, 0
  br i1 %is_idle, label %done, label %wait
wait:
  %stream = call i64 @use_stream()
  call void @pymlir_gpu_do(${cu_StreamSynchronize}, i64 %stream, i64 0, i64 0, i64 0, i64 0)
  call void @set(i64 ${is_idle}, i64 1)
  br label %done
done:
  ret void
}

; Memory.

; A pool that keeps what is freed, or 0 if the device has none. The driver takes from it at need.
define i64 @pymlir_gpu_make_pool() {
  %properties = alloca [16 x i64]
  %slot = alloca i64
  store [16 x i64] zeroinitializer, ptr %properties
  %ordinal = call i64 @of_device(i64 ${ordinal})
  %high = shl i64 %ordinal, 32
  %location = or i64 %high, 1
  call void @set_word(ptr %properties, i64 0, i64 1) ; Pinned, with no handles to export.
  call void @set_word(ptr %properties, i64 1, i64 %location)
  %properties.address = ptrtoint ptr %properties to i64
  %place = ptrtoint ptr %slot to i64
  %status = call i64 @pymlir_gpu_ask(${cu_MemPoolCreate}, i64 %place, i64 %properties.address, i64 0, i64 0, i64 0)
  %made = icmp eq i64 %status, 0
  br i1 %made, label %tune, label %none
none:
  ret i64 0
tune:
  %pool = load i64, ptr %slot
  store i64 -1, ptr %slot ; The release threshold, attribute 4.
  call void @pymlir_gpu_do(${cu_MemPoolSetAttribute}, i64 %pool, i64 4, i64 %place, i64 0, i64 0)
  ret i64 %pool
}

define internal i1 @has(i64 %flags, i64 %flag) {
  %bit = and i64 %flags, %flag
  %is_set = icmp ne i64 %bit, 0
  ret i1 %is_set
}

define i64 @pymlir_gpu_allocate(i64 %size, i64 %flags) {
start:
  %bytes = call i64 @llvm.umax.i64(i64 %size, i64 1)
  %is_shared = call i1 @has(i64 %flags, i64 ${SHARED})
  %is_cleared = call i1 @has(i64 %flags, i64 ${CLEARED})
  %is_temporary = call i1 @has(i64 %flags, i64 ${TEMPORARY})
  %any_pool = call i64 @of_device(i64 ${pool})
  %pool = select i1 %is_shared, i64 0, i64 %any_pool
  %is_pooled = icmp ne i64 %pool, 0
  %plain = select i1 %is_shared, ${cu_MemAllocManaged}, ${cu_MemAlloc_v2}
  %function = select i1 %is_pooled, ${cu_MemAllocFromPoolAsync}, ptr %plain
  %second = select i1 %is_pooled, i64 %pool, i64 1 ; Managed memory is attached globally.
  %stream = call i64 @get(i64 ${stream})
  %address = call i64 @pymlir_gpu_make(ptr %function, i64 %bytes, i64 %second, i64 %stream, i64 0)
  %exists = icmp ne i64 %address, 0
  %is_listed = and i1 %exists, %is_temporary
  br i1 %is_listed, label %list, label %listed
list:
  %head = call ptr @field(i64 ${live})
  %first = load i64, ptr %head
  %node = call ptr @malloc(i64 32)
  call void @set_word(ptr %node, i64 0, i64 %first)
  call void @set_word(ptr %node, i64 1, i64 %address)
  call void @set_word(ptr %node, i64 2, i64 %pool)
  call void @set_word(ptr %node, i64 3, i64 %bytes)
  store ptr %node, ptr %head
  br label %listed
listed:
  br i1 %is_cleared, label %clear, label %done
clear:
  call void @queue(${cu_MemsetD8Async}, i64 %address, i64 0, i64 %bytes)
  br i1 %is_shared, label %wait, label %done
wait:
  call void @pymlir_gpu_wait()
  br label %done
done:
  ret i64 %address
}

; Frees memory once the work that is queued is done, even after a failure.
define void @pymlir_gpu_release(i64 %address, i64 %pool) {
  call void @flush()
  %stream = call i64 @get(i64 ${stream})
  %is_pooled = icmp ne i64 %pool, 0
  br i1 %is_pooled, label %later, label %now
later:
  %queued = call i64 @pymlir_gpu_ask(${cu_MemFreeAsync}, i64 %address, i64 %stream, i64 0, i64 0, i64 0)
  call void @check(${cu_MemFreeAsync}, i64 %queued)
  ret void
now:
  call void @pymlir_gpu_wait()
  %status = call i64 @pymlir_gpu_ask(${cu_MemFree_v2}, i64 %address, i64 0, i64 0, i64 0, i64 0)
  call void @check(${cu_MemFree_v2}, i64 %status)
  ret void
}

; Gives the thread's old mode. In the relaxed one, its calls spoil no other stream's capture.
define internal i64 @swap_capture_mode(i64 %new) {
  %mode = alloca i64
  store i64 %new, ptr %mode
  %place = ptrtoint ptr %mode to i64
  call i64 @pymlir_gpu_ask(${cu_ThreadExchangeStreamCaptureMode}, i64 %place, i64 0, i64 0, i64 0, i64 0)
  %old = load i64, ptr %mode
  ret i64 %old
}

; Releases memory at any moment, unless the stream is being captured; gives whether it did.
define i64 @pymlir_gpu_discard(i64 %address, i64 %pool) {
  %stream = call i64 @get(i64 ${stream})
  %captured = call i64 @pymlir_gpu_is_capturing(i64 %stream)
  %is_free = icmp eq i64 %captured, 0
  br i1 %is_free, label %release, label %done
release:
  %mode = call i64 @swap_capture_mode(i64 ${RELAXED_CAPTURE})
  call void @pymlir_gpu_release(i64 %address, i64 %pool)
  call i64 @swap_capture_mode(i64 %mode)
  br label %done
done:
  %did = zext i1 %is_free to i64
  ret i64 %did
}

; As pymlir_gpu_make, but gives 0 without a failure.
define internal i64 @look_up(ptr %function, i64 %a, i64 %b) {
  %slot = alloca i64
  store i64 0, ptr %slot
  %place = ptrtoint ptr %slot to i64
  %status = call i64 @pymlir_gpu_ask(ptr %function, i64 %place, i64 %a, i64 %b, i64 0, i64 0)
  %found = icmp eq i64 %status, 0
  %value = load i64, ptr %slot
  %result = select i1 %found, i64 %value, i64 0
  ret i64 %result
}

; What a kernel must be given for a pointer of unknown origin. HIP would pass on any.
define i64 @pymlir_gpu_reach(i64 %address, i1 %is_used) {
  %is_null = icmp eq i64 %address, 0
  br i1 %is_null, label %same, label %ask
ask:
  %mapped = call i64 @look_up(${cu_MemHostGetDevicePointer_v2}, i64 %address, i64 0)
  %is_mapped = icmp ne i64 %mapped, 0
  br i1 %is_mapped, label %registered, label %other
registered:
  ret i64 %mapped
other:
  %own = call i64 @look_up(${cu_PointerGetAttribute}, i64 3, i64 %address) ; The device pointer.
  %is_known = icmp ne i64 %own, 0
  %is_fine = select i1 %is_used, i1 %is_known, i1 true
  call i1 @require(i1 %is_fine, ptr @no_reach, i64 0)
  br label %same
same:
  ret i64 %address
}

; Kernels.

define internal i64 @function_of(ptr %kernel) {
  %known = call i64 @word(ptr %kernel, i64 ${function})
  %is_new = icmp eq i64 %known, 0
  br i1 %is_new, label %first, label %done
done:
  ret i64 %known
first:
  %slot.place = getelementptr i64, ptr %kernel, i64 ${module_slot}
  %slot = load ptr, ptr %slot.place
  %old = load i64, ptr %slot
  %is_loaded = icmp ne i64 %old, 0
  br i1 %is_loaded, label %find, label %load
load:
  %image = call i64 @word(ptr %kernel, i64 ${image})
  %new = call i64 @pymlir_gpu_make(${cu_ModuleLoadData}, i64 %image, i64 0, i64 0, i64 0)
  store i64 %new, ptr %slot
  br label %find
find:
  %module = load i64, ptr %slot
  %name = call i64 @word(ptr %kernel, i64 ${name})
  %found = call i64 @pymlir_gpu_make(${cu_ModuleGetFunction}, i64 %module, i64 %name, i64 0, i64 0)
  call void @set_word(ptr %kernel, i64 ${function}, i64 %found)
  ret i64 %found
}

; HIP does not check the sum of static and dynamic memory, and CUDA gives over 48 KiB on request.
define internal void @allow_bytes(ptr %kernel, i64 %function, i64 %bytes) {
  %allowed = call i64 @word(ptr %kernel, i64 ${allowed_bytes})
  %is_more = icmp ugt i64 %bytes, %allowed
  br i1 %is_more, label %check, label %done
check:
  %static = call i64 @pymlir_gpu_make(${cu_FuncGetAttribute}, i64 1, i64 %function, i64 0, i64 0)
  %most = call i64 @of_device(i64 ${max_bytes})
  %room = call i64 @llvm.usub.sat.i64(i64 %most, i64 %static)
  %fits = icmp ule i64 %bytes, %room
  %fine = call i1 @require(i1 %fits, ptr @too_large, i64 0)
  br i1 %fine, label %fitting, label %done
fitting:
  br i1 ${is_hip}, label %keep, label %ask
ask:
  call void @pymlir_gpu_do(${cu_FuncSetAttribute}, i64 %function, i64 8, i64 %bytes, i64 0, i64 0)
  br label %keep
keep:
  call void @set_word(ptr %kernel, i64 ${allowed_bytes}, i64 %bytes)
  br label %done
done:
  ret void
}

; Whether the driver can take these sizes: it would cut them to 32 bits unseen.
define internal i1 @fits(<6 x i64> %sizes) {
  %x = call i64 @of_device(i64 ${max_groups_x})
  %yz = call i64 @of_device(i64 ${max_groups_yz})
  %most.x = insertelement <6 x i64> <i64 0, i64 0, i64 0, i64 1024, i64 1024, i64 1024>, i64 %x, i64 0
  %most.y = insertelement <6 x i64> %most.x, i64 %yz, i64 1
  %most = insertelement <6 x i64> %most.y, i64 %yz, i64 2
  %small = icmp ule <6 x i64> %sizes, %most
  %large = icmp uge <6 x i64> %sizes, <i64 0, i64 0, i64 0, i64 1, i64 1, i64 1>
  %within = and <6 x i1> %small, %large
  %all = call i1 @llvm.vector.reduce.and.v6i1(<6 x i1> %within)
  %groups = extractelement <6 x i64> %sizes, i64 0
  %width = extractelement <6 x i64> %sizes, i64 3
  %items = mul i64 %groups, %width
  %most.items = call i64 @of_device(i64 ${max_items_x})
  %few = icmp ule i64 %items, %most.items
  %both = and i1 %all, %few
  ret i1 %both
}

; The function to launch with these sizes, or 0: an empty grid runs nothing.
define internal i64 @prepare(ptr %kernel, ptr %sizes) {
  %six = load <6 x i64>, ptr %sizes, align 8
  %bytes = call i64 @word(ptr %sizes, i64 6)
  %fits = call i1 @fits(<6 x i64> %six)
  call i1 @require(i1 %fits, ptr @bad_sizes, i64 0)
  %function = call i64 @function_of(ptr %kernel)
  call void @allow_bytes(ptr %kernel, i64 %function, i64 %bytes)
  %fine = call i1 @pymlir_gpu_is_fine()
  %least = call i64 @llvm.vector.reduce.umin.v6i64(<6 x i64> %six)
  %has_work = icmp ne i64 %least, 0
  %runs = and i1 %fine, %has_work
  %result = select i1 %runs, i64 %function, i64 0
  ret i64 %result
}

define internal i1 @start_kernel(i64 %function, ptr %sizes, i64 %parameters) {
  %x = call i64 @word(ptr %sizes, i64 0)
  %y = call i64 @word(ptr %sizes, i64 1)
  %z = call i64 @word(ptr %sizes, i64 2)
  %i = call i64 @word(ptr %sizes, i64 3)
  %j = call i64 @word(ptr %sizes, i64 4)
  %k = call i64 @word(ptr %sizes, i64 5)
  %bytes = call i64 @word(ptr %sizes, i64 6)
  %stream = call i64 @get(i64 ${stream})
  %start.kernel = call ptr @find(${cu_LaunchKernel})
  %status = call i32 %start.kernel(i64 %function, i64 %x, i64 %y, i64 %z, i64 %i, i64 %j, i64 %k,
                                   i64 %bytes, i64 %stream, i64 %parameters, i64 0)
  call void @forget(i32 %status)
  %wide = zext i32 %status to i64
  call void @check(${cu_LaunchKernel}, i64 %wide)
  %worked = icmp eq i32 %status, 0
  ret i1 %worked
}

; `sizes` has the grid, the block and the dynamic bytes.
define void @pymlir_gpu_launch(ptr %kernel, ptr %sizes, i64 %parameters) {
start:
  %function = call i64 @prepare(ptr %kernel, ptr %sizes)
  %runs = icmp ne i64 %function, 0
  br i1 %runs, label %ready, label %done
ready:
  call i64 @use_stream()
  %observer.place = call ptr @field(i64 ${observer})
  %observer = load ptr, ptr %observer.place
  %is_timed = icmp ne ptr %observer, null
  br i1 %is_timed, label %observe, label %launch
launch:
  call i1 @start_kernel(i64 %function, ptr %sizes, i64 %parameters)
  br label %done
observe: ; The observer gives two events to record around the launch.
  %pair = call ptr %observer(ptr %kernel, ptr %sizes)
  %before = call i64 @word(ptr %pair, i64 0)
  %after = call i64 @word(ptr %pair, i64 1)
  call void @mgpuEventRecord(i64 %before)
  call i1 @start_kernel(i64 %function, ptr %sizes, i64 %parameters)
  call void @mgpuEventRecord(i64 %after)
  br label %done
done:
  ret void
}
