; Upstream's and MLIR-AIR's interface. Its streams are only names for the call's own.

declare i32 @printf(ptr, ...)

@no_device = private constant [45 x i8] c"only device 0, the target's own, can be used\00"
@elapsed = private constant [23 x i8] c"Elapsed time: %.3f ms\0A\00"

define i64 @mgpuMemAlloc(i64 %size, i64 %stream, i1 %is_shared) {
  %shared = select i1 %is_shared, i64 ${SHARED}, i64 0
  %flags = or i64 %shared, ${CLEARED}
  %address = call i64 @pymlir_gpu_allocate(i64 %size, i64 %flags)
  ret i64 %address
}

define void @mgpuMemFree(i64 %address) {
start:
  %head = call ptr @field(i64 ${live})
  %is_null = icmp eq i64 %address, 0
  br i1 %is_null, label %nothing, label %look
nothing:
  ret void
look:
  %link = phi ptr [ %head, %start ], [ %node, %compare ]
  %node = load ptr, ptr %link
  %is_end = icmp eq ptr %node, null
  br i1 %is_end, label %lasting, label %compare
compare:
  %live = load %Live, ptr %node
  %own = extractvalue %Live %live, 1
  %is_found = icmp eq i64 %own, %address
  br i1 %is_found, label %unlink, label %look
unlink:
  %next = extractvalue %Live %live, 0
  store ptr %next, ptr %link
  call void @retire(ptr %node)
  ret void
lasting:
  call void @pymlir_gpu_release(i64 %address, i64 0)
  ret void
}

define void @mgpuMemcpy(i64 %destination, i64 %source, i64 %size) {
  %is_empty = icmp eq i64 %size, 0
  br i1 %is_empty, label %done, label %copy
copy: ; HIP takes a direction before the stream; 4 lets it find that out.
  %stream = call i64 @use_stream()
  %fourth = select i1 ${is_hip}, i64 4, i64 %stream
  call void @pymlir_gpu_do(${cu_MemcpyAsync}, i64 %destination, i64 %source, i64 %size, i64 %fourth, i64 %stream)
  br label %done
done:
  ret void
}

define void @mgpuMemset8(i64 %address, i8 %value, i64 %count) {
  %wide = zext i8 %value to i64
  call void @queue(${cu_MemsetD8Async}, i64 %address, i64 %wide, i64 %count)
  ret void
}

define void @mgpuMemset16(i64 %address, i16 %value, i64 %count) {
  %wide = zext i16 %value to i64
  call void @queue(${cu_MemsetD16Async}, i64 %address, i64 %wide, i64 %count)
  ret void
}

define void @mgpuMemset32(i64 %address, i32 %value, i64 %count) {
  %wide = zext i32 %value to i64
  call void @queue(${cu_MemsetD32Async}, i64 %address, i64 %wide, i64 %count)
  ret void
}

; No driver has this, so the first element is set by halves, and then doubled.
define void @mgpuMemset64(i64 %address, i64 %value, i64 %count) {
start:
  %size = shl i64 %count, 3
  %halves = call i64 @llvm.umin.i64(i64 %count, i64 1)
  %second = add i64 %address, 4
  %low = and i64 %value, 4294967295
  %high = lshr i64 %value, 32
  call void @queue(${cu_MemsetD32Async}, i64 %address, i64 %low, i64 %halves)
  call void @queue(${cu_MemsetD32Async}, i64 %second, i64 %high, i64 %halves)
  br label %next
next:
  %filled = phi i64 [ 8, %start ], [ %more, %double ]
  %is_full = icmp uge i64 %filled, %size
  br i1 %is_full, label %done, label %double
double:
  %rest = sub i64 %size, %filled
  %step = call i64 @llvm.umin.i64(i64 %filled, i64 %rest)
  %end = add i64 %address, %filled
  call void @mgpuMemcpy(i64 %end, i64 %address, i64 %step)
  %more = add i64 %filled, %step
  br label %next
done:
  ret void
}

define void @mgpuMemHostRegister(i64 %address, i64 %size) { ; Flag 2 maps it for the device.
  call void @pymlir_gpu_do(${cu_MemHostRegister_v2}, i64 %address, i64 %size, i64 2, i64 0, i64 0)
  ret void
}

define void @mgpuMemHostUnregister(i64 %address) {
  call void @pymlir_gpu_wait()
  call void @pymlir_gpu_do(${cu_MemHostUnregister}, i64 %address, i64 0, i64 0, i64 0, i64 0)
  ret void
}

define internal i64 @first_element(ptr %descriptor, i64 %element_size) {
  %aligned = call i64 @word(ptr %descriptor, i64 1)
  %offset = call i64 @word(ptr %descriptor, i64 2)
  %skipped = mul i64 %offset, %element_size
  %address = add i64 %aligned, %skipped
  ret i64 %address
}

; The memref is dense, so its first size and stride give its length.
define void @mgpuMemHostRegisterMemRef(i64 %rank, ptr %descriptor, i64 %element_size) {
start:
  %is_scalar = icmp eq i64 %rank, 0
  br i1 %is_scalar, label %register, label %measure
measure:
  %at = add i64 %rank, 3
  %rows = call i64 @word(ptr %descriptor, i64 3)
  %stride = call i64 @word(ptr %descriptor, i64 %at)
  %product = mul i64 %rows, %stride
  br label %register
register:
  %count = phi i64 [ 1, %start ], [ %product, %measure ]
  %size = mul i64 %count, %element_size
  %address = call i64 @first_element(ptr %descriptor, i64 %element_size)
  call void @mgpuMemHostRegister(i64 %address, i64 %size)
  ret void
}

define void @mgpuMemHostUnregisterMemRef(i64 %rank, ptr %descriptor, i64 %element_size) {
  %address = call i64 @first_element(ptr %descriptor, i64 %element_size)
  call void @mgpuMemHostUnregister(i64 %address)
  ret void
}

define void @mgpuSetDefaultDevice(i32 %number) {
  %is_own = icmp eq i32 %number, 0
  call i1 @require(i1 %is_own, ptr @no_device, i64 0)
  ret void
}

define i64 @mgpuStreamCreate() {
  ret i64 1
}

define void @mgpuStreamDestroy() {
  ret void
}

define void @mgpuStreamWaitEvent() {
  ret void
}

define void @mgpuStreamSynchronize() {
  call void @pymlir_gpu_wait()
  ret void
}

define i64 @mgpuEventCreate() {
  %event = call i64 @pymlir_gpu_make(${cu_EventCreate}, i64 0, i64 0, i64 0, i64 0)
  ret i64 %event
}

define void @mgpuEventDestroy(i64 %event) {
  call void @pymlir_gpu_do(${cu_EventDestroy_v2}, i64 %event, i64 0, i64 0, i64 0, i64 0)
  ret void
}

define void @mgpuEventRecord(i64 %event) {
  call void @flush()
  %stream = call i64 @get(i64 ${stream})
  call void @pymlir_gpu_do(${cu_EventRecord}, i64 %event, i64 %stream, i64 0, i64 0, i64 0)
  ret void
}

define void @mgpuEventSynchronize(i64 %event) {
  call void @pymlir_gpu_do(${cu_EventSynchronize}, i64 %event, i64 0, i64 0, i64 0, i64 0)
  ret void
}

define void @mgpuEventElapsedTime(ptr %result, i64 %start, i64 %end) {
  %place = ptrtoint ptr %result to i64
  call void @mgpuEventSynchronize(i64 %end)
  call void @pymlir_gpu_do(${cu_EventElapsedTime}, i64 %place, i64 %start, i64 %end, i64 0, i64 0)
  %fine = call i1 @pymlir_gpu_is_fine()
  br i1 %fine, label %print, label %done
print:
  %time = load float, ptr %result
  %wide = fpext float %time to double
  call i32 (ptr, ...) @printf(ptr @elapsed, double %wide)
  br label %done
done:
  ret void
}
