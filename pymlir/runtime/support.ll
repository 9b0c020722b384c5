; What every compiled module needs beside the C library.

declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare i32 @raise(i32)
declare ptr @pthread_getspecific(i32)
declare i32 @pthread_setspecific(i32, ptr)
declare i32 @sigaction(i32, ptr, ptr)

; Under this key, a thread that is in compiled code has the place to jump to if that fails.
@pymlir.key = global i32 0
; What each signal did before.
@pymlir.actions = global [32 x [32 x i64]] zeroinitializer

define ptr @pymlir.set_jump(ptr %jump) {
  %key = load i32, ptr @pymlir.key
  %old = call ptr @pthread_getspecific(i32 %key)
  %status = call i32 @pthread_setspecific(i32 %key, ptr %jump)
  ret ptr %old
}

; Calls an entry. Gives 0, or -1 if a helper failed, or the signal of a crash.
define i32 @pymlir.guard(ptr %entry, ptr %first, ptr %second) noinline {
  %jump = alloca [64 x i64], align 16
  %outer = call ptr @pymlir.set_jump(ptr %jump)
  %status = call i32 @_setjmp(ptr %jump) returns_twice
  %fresh = icmp eq i32 %status, 0
  br i1 %fresh, label %run, label %done
run:
  call void %entry(ptr %first, ptr %second)
  br label %done
done:
  %own = call ptr @pymlir.set_jump(ptr %outer)
  ret i32 %status
}

; Calls a helper in Python, out of which nothing may jump.
define void @pymlir.help(ptr %dispatch, i64 %number, ptr %arguments, ptr %results) {
  %jump = call ptr @pymlir.set_jump(ptr null)
  %status = call i32 %dispatch(i64 %number, ptr %arguments, ptr %results)
  %none = call ptr @pymlir.set_jump(ptr %jump)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %done, label %leave
leave:
  call void @_longjmp(ptr %jump, i32 -1)
  unreachable
done:
  ret void
}

; A signal handler. A fault of other code goes to the earlier handler.
define void @pymlir.crashed(i32 %signal) {
  %jump = call ptr @pymlir.set_jump(ptr null)
  %foreign = icmp eq ptr %jump, null
  br i1 %foreign, label %hand_back, label %leave
leave:
  call void @_longjmp(ptr %jump, i32 %signal)
  unreachable
hand_back:
  %action = getelementptr [32 x i64], ptr @pymlir.actions, i32 %signal
  %status = call i32 @sigaction(i32 %signal, ptr %action, ptr null)
  %raised = call i32 @raise(i32 %signal)
  ret void
}

; The next group, the groups in all, how many to take at once, the kernel's entry, and its
; sizes (the grid, the block and the dynamic bytes), and its arguments.
%Launch = type { i64, i64, i64, ptr, [7 x i64], ptr }

; Each thread of a launch runs this, and takes groups until none is left.
define void @pymlir.run_groups(ptr %launch) noinline {
start:
  %record = load %Launch, ptr %launch
  %total = extractvalue %Launch %record, 1
  %chunk = extractvalue %Launch %record, 2
  %entry = extractvalue %Launch %record, 3
  %sizes = extractvalue %Launch %record, 4
  %arguments = extractvalue %Launch %record, 5
  %width = extractvalue [7 x i64] %sizes, 0
  %height = extractvalue [7 x i64] %sizes, 1
  %ids = alloca [10 x i64]
  %y.place = getelementptr i64, ptr %ids, i64 1
  %z.place = getelementptr i64, ptr %ids, i64 2
  %sizes.place = getelementptr i64, ptr %ids, i64 3
  store [7 x i64] %sizes, ptr %sizes.place
  br label %take
take:
  %first = atomicrmw add ptr %launch, i64 %chunk monotonic
  %wanted = add i64 %first, %chunk
  %end = call i64 @llvm.umin.i64(i64 %wanted, i64 %total)
  %some = icmp ult i64 %first, %total
  br i1 %some, label %run, label %done
run:
  %group = phi i64 [ %first, %take ], [ %next, %run ]
  %x = urem i64 %group, %width
  %row = udiv i64 %group, %width
  %y = urem i64 %row, %height
  %z = udiv i64 %row, %height
  store i64 %x, ptr %ids
  store i64 %y, ptr %y.place
  store i64 %z, ptr %z.place
  call void %entry(ptr %arguments, ptr %ids)
  %next = add i64 %group, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %run, label %take
done:
  ret void
}

; The open launch or null, the launches so far, the workers that are in a launch, those that
; sleep, the two ends of the pipe that they sleep on, and the current launch.
%Pool = type { ptr, i64, i64, i64, i32, i32, %Launch }

declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i64 @read(i32, ptr, i64)
declare i64 @write(i32, ptr, i64)

; A worker's life. It looks for a launch for a while before it sleeps, as another often follows.
define void @pymlir.serve(ptr %pool) {
start:
  %byte = alloca i8
  %count = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %busy = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %asleep = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %pipe.place = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %pipe = load i32, ptr %pipe.place
  br label %join
join:
  %seen = load atomic i64, ptr %count seq_cst, align 8
  %entered = atomicrmw add ptr %busy, i64 1 seq_cst
  %launch = load atomic ptr, ptr %pool seq_cst, align 8
  %closed = icmp eq ptr %launch, null
  br i1 %closed, label %leave, label %work
work:
  call void @pymlir.run_groups(ptr %launch)
  br label %leave
leave:
  call void @pymlir.leave(ptr %pool)
  br label %look
look:
  %tries = phi i32 [ 0, %leave ], [ %tried, %wait ]
  %yielded = call i32 @sched_yield()
  %now = load atomic i64, ptr %count seq_cst, align 8
  %same = icmp eq i64 %now, %seen
  br i1 %same, label %wait, label %join
wait:
  %tried = add i32 %tries, 1
  %patient = icmp ult i32 %tried, 256
  br i1 %patient, label %look, label %doze
doze:
  %others = atomicrmw add ptr %asleep, i64 1 seq_cst
  %last = load atomic i64, ptr %count seq_cst, align 8
  %still = icmp eq i64 %last, %seen
  br i1 %still, label %sleep, label %join
sleep:
  %read = call i64 @read(i32 %pipe, ptr %byte, i64 1)
  br label %join
}

define void @pymlir.leave(ptr %pool) {
  %busy = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %left = atomicrmw sub ptr %busy, i64 1 seq_cst
  ret void
}

; Gives what the guard gives, for the calling thread's share.
define i32 @pymlir.launch(ptr %plan, ptr %arguments) {
  %pool = load ptr, ptr %plan
  %status = call i32 @pymlir.guard(ptr @pymlir.open, ptr %plan, ptr %arguments)
  call void @pymlir.close(ptr %pool)
  ret i32 %status
}

; A plan is a pool and a launch without arguments. The caller works too, so it never has to wait
; for a worker that has not started.
define void @pymlir.open(ptr %plan, ptr %arguments) noinline {
start:
  %whole = load { ptr, %Launch }, ptr %plan
  %pool = extractvalue { ptr, %Launch } %whole, 0
  %bare = extractvalue { ptr, %Launch } %whole, 1
  %record = insertvalue %Launch %bare, ptr %arguments, 5
  %launch = getelementptr %Pool, ptr %pool, i64 0, i32 6
  store %Launch %record, ptr %launch
  %total = extractvalue %Launch %record, 1
  %single = icmp eq i64 %total, 1
  %byte = alloca i8
  store i8 0, ptr %byte
  %count = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %asleep = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %pipe.place = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %pipe = load i32, ptr %pipe.place
  br i1 %single, label %work, label %share
share:
  store atomic ptr %launch, ptr %pool seq_cst, align 8
  %before = atomicrmw add ptr %count, i64 1 seq_cst
  %sleepers = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  br label %next
next:
  %woken = phi i64 [ 0, %share ], [ %one.more, %wake ]
  %all = icmp eq i64 %woken, %sleepers
  br i1 %all, label %work, label %wake
wake:
  %written = call i64 @write(i32 %pipe, ptr %byte, i64 1)
  %one.more = add i64 %woken, 1
  br label %next
work:
  call void @pymlir.run_groups(ptr %launch)
  ret void
}

; Lets no more workers in, and waits for those that are.
define void @pymlir.close(ptr %pool) noinline {
start:
  %busy = getelementptr %Pool, ptr %pool, i64 0, i32 2
  store atomic ptr null, ptr %pool seq_cst, align 8
  br label %look
look:
  %tries = phi i64 [ 0, %start ], [ %tried, %yield ], [ %tried, %nap ]
  %tried = add i64 %tries, 1
  %working = load atomic i64, ptr %busy seq_cst, align 8
  %none = icmp eq i64 %working, 0
  br i1 %none, label %done, label %wait
wait:
  %patient = icmp ult i64 %tried, 1024
  br i1 %patient, label %yield, label %nap
yield:
  %yielded = call i32 @sched_yield()
  br label %look
nap:
  %slept = call i32 @usleep(i32 50)
  br label %look
done:
  ret void
}

; LLVM calls these two to make a bf16, and libgcc has them only from version 13.
define bfloat @__truncsfbf2(float %value) noinline optnone {
  %bits = bitcast float %value to i32
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %is.nan = fcmp uno float %value, 0.0
  %chosen = select i1 %is.nan, i32 %quiet, i32 %rounded
  %narrow = trunc i32 %chosen to i16
  %result = bitcast i16 %narrow to bfloat
  ret bfloat %result
}

; Rounds to odd first, so that the second rounding is the only one that counts.
define bfloat @__truncdfbf2(double %value) {
  %near = fptrunc double %value to float
  %back = fpext float %near to double
  %size = call double @llvm.fabs.f64(double %value)
  %back.size = call double @llvm.fabs.f64(double %back)
  %above = fcmp ogt double %back.size, %size
  %inexact = fcmp one double %back, %value
  %bits = bitcast float %near to i32
  %down = zext i1 %above to i32
  %sticky = zext i1 %inexact to i32
  %towards.zero = sub i32 %bits, %down
  %odd = or i32 %towards.zero, %sticky
  %single = bitcast i32 %odd to float
  %result = call bfloat @__truncsfbf2(float %single)
  ret bfloat %result
}
