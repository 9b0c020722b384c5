; What Python does around a call, for code that runs without it. This continues calls.ll.

declare ptr @dlopen(ptr, i32)
declare ptr @dlerror()
declare i32 @pthread_once(ptr, ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare i32 @dprintf(i32, ptr, ...)
declare void @abort()

@pymlir_stream = external thread_local global i64

@started = private global i32 0
@no_driver = private constant [46 x i8] c"error: the GPU's driver cannot be loaded: %s\0A\00"
@plain_failure = private constant [11 x i8] c"error: %s\0A\00"
@driver_failure = private constant [33 x i8] c"error: %s failed with status %d\0A\00"

; A memref argument. Its rank and element size give its bytes, `low` to `high`; these become its
; cluster's. `copy` is then the device's copy of them, if one is needed.
%Argument = type { ptr, i64, i64, i64, i64, i64, i64 }

define void @pymlir_gpu_report() {
  %text = call i64 @get(i64 ${failure})
  %status = call i64 @get(i64 ${status})
  %is_plain = icmp eq i64 %status, 0
  %format = select i1 %is_plain, ptr @plain_failure, ptr @driver_failure
  call i32 (i32, ptr, ...) @dprintf(i32 2, ptr %format, i64 %text, i64 %status)
  ret void
}

define internal void @abort_on_failure() {
  %fine = call i1 @pymlir_gpu_is_fine()
  br i1 %fine, label %done, label %stop
stop:
  call void @abort()
  unreachable
done:
  ret void
}

define internal void @open_driver() {
start:
  br label %try
try:
  %place = phi ptr [ @driver_names, %start ], [ %next, %open ]
  %name = load ptr, ptr %place
  %is_end = icmp eq ptr %name, null
  br i1 %is_end, label %stop, label %open
open:
  %library = call ptr @dlopen(ptr %name, i32 2)
  %next = getelementptr ptr, ptr %place, i64 1
  %is_missing = icmp eq ptr %library, null
  br i1 %is_missing, label %try, label %done
stop:
  %cause = call ptr @dlerror()
  call i32 (i32, ptr, ...) @dprintf(i32 2, ptr @no_driver, ptr %cause)
  call void @abort()
  unreachable
done:
  store ptr %library, ptr @pymlir.gpu.library
  ret void
}

define internal void @new_call(ptr %call) {
  store [${call_words} x i64] zeroinitializer, ptr %call
  %stream = load i64, ptr @pymlir_stream
  %device = ptrtoint ptr @device to i64
  call void @set_word(ptr %call, i64 ${device}, i64 %device)
  call void @set_word(ptr %call, i64 ${stream}, i64 %stream)
  ret void
}

; The device is the one that is current at the first call, or else the first.
define internal void @start() {
start:
  %call = alloca [${call_words} x i64]
  call void @open_driver()
  call i32 @pthread_key_create(ptr @pymlir.gpu.key, ptr null)
  call void @new_call(ptr %call)
  %key = load i32, ptr @pymlir.gpu.key
  call i32 @pthread_setspecific(i32 %key, ptr %call)
  call void @pymlir_gpu_do(${cu_Init}, i64 0, i64 0, i64 0, i64 0, i64 0)
  %current = call i64 @pymlir_gpu_make(${cu_CtxGetCurrent}, i64 0, i64 0, i64 0, i64 0)
  %is_set = icmp ne i64 %current, 0
  %is_known = or i1 %is_set, ${is_hip}
  br i1 %is_known, label %known, label %first
known:
  %ordinal = call i64 @pymlir_gpu_make(${cu_CtxGetDevice}, i64 0, i64 0, i64 0, i64 0)
  call void @set_word(ptr @device, i64 ${ordinal}, i64 %ordinal)
  br label %chosen
first:
  %primary = call i64 @pymlir_gpu_make(${cu_DevicePrimaryCtxRetain}, i64 0, i64 0, i64 0, i64 0)
  br label %chosen
chosen:
  %context = phi i64 [ %current, %known ], [ %primary, %first ]
  call void @abort_on_failure()
  call void @set_word(ptr @device, i64 ${context}, i64 %context)
  call i32 @pthread_setspecific(i32 %key, ptr null)
  call void @enter(ptr %call)
  %pool = call i64 @pymlir_gpu_make_pool()
  call void @set_word(ptr @device, i64 ${pool}, i64 %pool)
  call void @pymlir_gpu_leave(ptr %call)
  ret void
}

; From a memref's lowest byte to its highest; twice the same address if it is empty.
define internal { i64, i64 } @span(ptr %descriptor, i64 %rank, i64 %element_size) {
start:
  %first = call i64 @first_element(ptr %descriptor, i64 %element_size)
  %end = add i64 %first, %element_size
  %sizes = getelementptr i64, ptr %descriptor, i64 3
  %strides = getelementptr i64, ptr %sizes, i64 %rank
  br label %next
next:
  %dim = phi i64 [ 0, %start ], [ %following, %widen ]
  %low = phi i64 [ %first, %start ], [ %lower, %widen ]
  %high = phi i64 [ %end, %start ], [ %higher, %widen ]
  %is_done = icmp eq i64 %dim, %rank
  br i1 %is_done, label %done, label %widen
widen:
  %size = call i64 @word(ptr %sizes, i64 %dim)
  %stride = call i64 @word(ptr %strides, i64 %dim)
  %last = sub i64 %size, 1
  %steps = mul i64 %last, %stride
  %reach = mul i64 %steps, %element_size
  %back = call i64 @llvm.smin.i64(i64 %reach, i64 0)
  %forth = call i64 @llvm.smax.i64(i64 %reach, i64 0)
  %lower = add i64 %low, %back
  %higher = add i64 %high, %forth
  %following = add i64 %dim, 1
  %is_empty = icmp eq i64 %size, 0
  br i1 %is_empty, label %done, label %next
done:
  %from = phi i64 [ %low, %next ], [ %first, %widen ]
  %to = phi i64 [ %high, %next ], [ %first, %widen ]
  %half = insertvalue { i64, i64 } poison, i64 %from, 0
  %both = insertvalue { i64, i64 } %half, i64 %to, 1
  ret { i64, i64 } %both
}

define internal { i64, i64 } @span_of(ptr %argument) {
  %record = load %Argument, ptr %argument
  %descriptor = extractvalue %Argument %record, 0
  %rank = extractvalue %Argument %record, 1
  %element_size = extractvalue %Argument %record, 2
  %found = call { i64, i64 } @span(ptr %descriptor, i64 %rank, i64 %element_size)
  ret { i64, i64 } %found
}

; Grows an argument's bytes over all that overlap them where one is written, and joins their access.
define internal void @cluster(ptr %table, i64 %count, ptr %own) {
start:
  %own.span = call { i64, i64 } @span_of(ptr %own)
  %own.low = extractvalue { i64, i64 } %own.span, 0
  %own.high = extractvalue { i64, i64 } %own.span, 1
  %own.access = call i64 @word(ptr %own, i64 3)
  br label %next
next:
  %at = phi i64 [ 0, %start ], [ %following, %compare ], [ %resumed, %join ]
  %low = phi i64 [ %own.low, %start ], [ %low, %compare ], [ %lower, %join ]
  %high = phi i64 [ %own.high, %start ], [ %high, %compare ], [ %higher, %join ]
  %access = phi i64 [ %own.access, %start ], [ %access, %compare ], [ %joined, %join ]
  %is_done = icmp eq i64 %at, %count
  br i1 %is_done, label %done, label %compare
compare:
  %other = getelementptr %Argument, ptr %table, i64 %at
  %span = call { i64, i64 } @span_of(ptr %other)
  %other.low = extractvalue { i64, i64 } %span, 0
  %other.high = extractvalue { i64, i64 } %span, 1
  %other.access = call i64 @word(ptr %other, i64 3)
  %joined = or i64 %access, %other.access
  %common.low = call i64 @llvm.umax.i64(i64 %low, i64 %other.low)
  %common.high = call i64 @llvm.umin.i64(i64 %high, i64 %other.high)
  %overlap = icmp ult i64 %common.low, %common.high
  %is_written = call i1 @has(i64 %joined, i64 ${WRITE})
  %is_other = icmp ne ptr %other, %own
  %clash = and i1 %overlap, %is_written
  %joins = and i1 %clash, %is_other
  %following = add i64 %at, 1
  br i1 %joins, label %join, label %next
join: ; Any change starts the search again.
  %lower = call i64 @llvm.umin.i64(i64 %low, i64 %other.low)
  %higher = call i64 @llvm.umax.i64(i64 %high, i64 %other.high)
  %low.change = xor i64 %lower, %low
  %high.change = xor i64 %higher, %high
  %access.change = xor i64 %joined, %access
  %span.change = or i64 %low.change, %high.change
  %change = or i64 %span.change, %access.change
  %is_same = icmp eq i64 %change, 0
  %resumed = select i1 %is_same, i64 %following, i64 0
  br label %next
done:
  call void @set_word(ptr %own, i64 4, i64 %low)
  call void @set_word(ptr %own, i64 5, i64 %high)
  call void @set_word(ptr %own, i64 6, i64 %access) ; Until `stage` sets the copy.
  ret void
}

; Copies a cluster that is on the wrong side, unless an earlier argument has the same.
define internal void @stage(ptr %table, ptr %own) {
start:
  %record = load %Argument, ptr %own
  %low = extractvalue %Argument %record, 4
  %high = extractvalue %Argument %record, 5
  %access = extractvalue %Argument %record, 6
  call void @set_word(ptr %own, i64 6, i64 0)
  %is_written = call i1 @has(i64 %access, i64 ${WRITE})
  %host_uses = call i1 @has(i64 %access, i64 ${HOST})
  %device_uses = call i1 @has(i64 %access, i64 ${DEVICE})
  %on_device = call i64 @look_up(${cu_PointerGetAttribute}, i64 3, i64 %low)
  %is_reached = icmp eq i64 %on_device, %low
  %is_wrong = select i1 %is_reached, i1 %host_uses, i1 %device_uses
  %size = sub i64 %high, %low
  %has_bytes = icmp ne i64 %size, 0
  %is_needed = and i1 %is_wrong, %has_bytes
  br i1 %is_needed, label %next, label %done
next:
  %other = phi ptr [ %table, %start ], [ %following, %compare ]
  %is_first = icmp eq ptr %other, %own
  br i1 %is_first, label %make, label %compare
compare:
  %earlier = load %Argument, ptr %other
  %other.low = extractvalue %Argument %earlier, 4
  %other.high = extractvalue %Argument %earlier, 5
  %other.copy = extractvalue %Argument %earlier, 6
  %same.low = icmp eq i64 %other.low, %low
  %same.high = icmp eq i64 %other.high, %high
  %same.span = and i1 %same.low, %same.high
  %is_shared = and i1 %same.span, %is_written
  %following = getelementptr %Argument, ptr %other, i64 1
  br i1 %is_shared, label %keep, label %next
make:
  %kind = select i1 %host_uses, i64 ${SHARED}, i64 0
  %flags = or i64 %kind, ${TEMPORARY}
  %new = call i64 @pymlir_gpu_allocate(i64 %size, i64 %flags)
  call void @mgpuMemcpy(i64 %new, i64 %low, i64 %size)
  call void @pymlir_gpu_wait()
  br label %keep
keep:
  %copy = phi i64 [ %other.copy, %compare ], [ %new, %make ]
  call void @set_word(ptr %own, i64 6, i64 %copy)
  br label %done
done:
  ret void
}

; Points a descriptor at the argument's copy, with a `sign` of 1; or back, with -1.
define internal void @redirect(ptr %own, i64 %sign) {
  %record = load %Argument, ptr %own
  %descriptor = extractvalue %Argument %record, 0
  %low = extractvalue %Argument %record, 4
  %copy = extractvalue %Argument %record, 6
  %is_copied = icmp ne i64 %copy, 0
  %distance = sub i64 %copy, %low
  %signed = mul i64 %distance, %sign
  %shift = select i1 %is_copied, i64 %signed, i64 0
  %old = load <2 x i64>, ptr %descriptor, align 8
  %first = insertelement <2 x i64> poison, i64 %shift, i64 0
  %both = insertelement <2 x i64> %first, i64 %shift, i64 1
  %new = add <2 x i64> %old, %both
  store <2 x i64> %new, ptr %descriptor, align 8
  ret void
}

; Starts a call. Its arguments may be the host's memory, or the device's.
define void @pymlir_gpu_begin(ptr %call, ptr %table, i64 %count) {
start:
  call i32 @pthread_once(ptr @started, ptr @start)
  call void @new_call(ptr %call)
  call void @enter(ptr %call)
  %end = getelementptr %Argument, ptr %table, i64 %count
  %has_none = icmp eq i64 %count, 0
  br i1 %has_none, label %done, label %place
place:
  %own = phi ptr [ %table, %start ], [ %next, %place ]
  call void @cluster(ptr %table, i64 %count, ptr %own)
  call void @stage(ptr %table, ptr %own)
  %next = getelementptr %Argument, ptr %own, i64 1
  %are_placed = icmp eq ptr %next, %end
  br i1 %are_placed, label %point, label %place
point:
  %each = phi ptr [ %table, %place ], [ %following, %point ]
  call void @redirect(ptr %each, i64 1)
  %following = getelementptr %Argument, ptr %each, i64 1
  %is_last = icmp eq ptr %following, %end
  br i1 %is_last, label %done, label %point
done:
  call void @abort_on_failure()
  ret void
}

; Brings a result that is on the device to memory from `malloc`.
define void @pymlir_gpu_fetch(ptr %descriptor, i64 %rank, i64 %element_size) {
  %span = call { i64, i64 } @span(ptr %descriptor, i64 %rank, i64 %element_size)
  %low = extractvalue { i64, i64 } %span, 0
  %high = extractvalue { i64, i64 } %span, 1
  %on_device = call i64 @look_up(${cu_PointerGetAttribute}, i64 3, i64 %low)
  %is_hosts = icmp eq i64 %on_device, 0
  br i1 %is_hosts, label %done, label %copy
copy:
  %size = sub i64 %high, %low
  %memory = call ptr @malloc(i64 %size)
  %address = ptrtoint ptr %memory to i64
  call void @mgpuMemcpy(i64 %address, i64 %low, i64 %size)
  call void @pymlir_gpu_wait()
  %aligned = call i64 @word(ptr %descriptor, i64 1)
  %lead = sub i64 %aligned, %low
  %moved = add i64 %address, %lead
  call void @set_word(ptr %descriptor, i64 0, i64 %address)
  call void @set_word(ptr %descriptor, i64 1, i64 %moved)
  br label %done
done:
  ret void
}

; Copies the written arguments back, and frees the call's temporaries.
define void @pymlir_gpu_end(ptr %call, ptr %table, i64 %count) {
start:
  %end = getelementptr %Argument, ptr %table, i64 %count
  br label %next
next:
  %own = phi ptr [ %table, %start ], [ %following, %restore ], [ %following, %copy ]
  %are_done = icmp eq ptr %own, %end
  br i1 %are_done, label %sweep, label %restore
restore:
  call void @redirect(ptr %own, i64 -1)
  %record = load %Argument, ptr %own
  %access = extractvalue %Argument %record, 3
  %cluster = extractvalue %Argument %record, 4
  %staged = extractvalue %Argument %record, 6
  %is_staged = icmp ne i64 %staged, 0
  %is_written = call i1 @has(i64 %access, i64 ${WRITE})
  %is_due = and i1 %is_staged, %is_written
  %following = getelementptr %Argument, ptr %own, i64 1
  br i1 %is_due, label %copy, label %next
copy:
  %span = call { i64, i64 } @span_of(ptr %own)
  %low = extractvalue { i64, i64 } %span, 0
  %high = extractvalue { i64, i64 } %span, 1
  %size = sub i64 %high, %low
  %lead = sub i64 %low, %cluster
  %source = add i64 %staged, %lead
  call void @mgpuMemcpy(i64 %low, i64 %source, i64 %size)
  call void @pymlir_gpu_wait()
  br label %next
sweep:
  %head = call ptr @field(i64 ${live})
  %node = load ptr, ptr %head
  %is_clean = icmp eq ptr %node, null
  br i1 %is_clean, label %done, label %free
free:
  %address = call i64 @word(ptr %node, i64 1)
  call void @mgpuMemFree(i64 %address)
  br label %sweep
done:
  call void @abort_on_failure()
  call void @pymlir_gpu_leave(ptr %call)
  ret void
}
