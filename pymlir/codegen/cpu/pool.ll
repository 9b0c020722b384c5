; The threads that run work-groups, in this process or in a library made ahead of time.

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
  br i1 %some, label %locate, label %done
locate:
  %group = phi i64 [ %first, %take ], [ %next, %wrap ]
  %first.x = urem i64 %group, %width
  %row = udiv i64 %group, %width
  %y = urem i64 %row, %height
  %z = udiv i64 %row, %height
  store i64 %y, ptr %y.place
  store i64 %z, ptr %z.place
  br label %run
run:
  %current = phi i64 [ %group, %locate ], [ %next, %wrap ]
  %x = phi i64 [ %first.x, %locate ], [ %next.x, %wrap ]
  store i64 %x, ptr %ids
  call void %entry(ptr %arguments, ptr %ids)
  %next = add i64 %current, 1
  %more = icmp ult i64 %next, %end
  br i1 %more, label %wrap, label %take
wrap:
  %next.x = add i64 %x, 1
  %same.row = icmp ult i64 %next.x, %width
  br i1 %same.row, label %run, label %locate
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

; A plan is a pool and a launch without arguments. Each thread takes about 16 chunks of groups.
define void @pymlir.plan(ptr %plan, ptr %pool, i64 %threads, ptr %entry, [7 x i64] %sizes) {
  %x = extractvalue [7 x i64] %sizes, 0
  %y = extractvalue [7 x i64] %sizes, 1
  %z = extractvalue [7 x i64] %sizes, 2
  %plane = mul i64 %x, %y
  %total = mul i64 %plane, %z
  %chunks = mul i64 %threads, 16
  %share = udiv i64 %total, %chunks
  %chunk = call i64 @llvm.umax.i64(i64 %share, i64 1)
  %with.pool = insertvalue { ptr, %Launch } zeroinitializer, ptr %pool, 0
  %with.total = insertvalue { ptr, %Launch } %with.pool, i64 %total, 1, 1
  %with.chunk = insertvalue { ptr, %Launch } %with.total, i64 %chunk, 1, 2
  %with.entry = insertvalue { ptr, %Launch } %with.chunk, ptr %entry, 1, 3
  %whole = insertvalue { ptr, %Launch } %with.entry, [7 x i64] %sizes, 1, 4
  store { ptr, %Launch } %whole, ptr %plan
  ret void
}

; The caller works too, so it never has to wait for a worker that has not started.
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
