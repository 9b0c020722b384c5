; Launching without Python: the pool of pool.ll, started at the first launch of each process.

declare i32 @getpid()
declare i32 @pipe2(ptr, i32)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @sched_getaffinity(i32, i64, ptr)

@pymlir.pool = global %Pool zeroinitializer
@pymlir.pool.mutex = global [8 x i64] zeroinitializer
@pymlir.pool.process = global i32 0
@pymlir.pool.threads = global i64 1

; Only the code generator calls these, after the optimiser has dropped what is unused.
@llvm.compiler.used = appending global [2 x ptr] [ptr @__truncsfbf2, ptr @__truncdfbf2], section "llvm.metadata"

define void @pymlir.pool.start(i32 %process) noinline {
start:
  %cores = alloca i1024
  %thread = alloca i64
  store i32 %process, ptr @pymlir.pool.process
  store %Pool zeroinitializer, ptr @pymlir.pool
  store i1024 1, ptr %cores
  %asked = call i32 @sched_getaffinity(i32 0, i64 128, ptr %cores)
  %set = load i1024, ptr %cores
  %wide = call i1024 @llvm.ctpop.i1024(i1024 %set)
  %count = trunc i1024 %wide to i64
  store i64 %count, ptr @pymlir.pool.threads
  %pipe = getelementptr %Pool, ptr @pymlir.pool, i64 0, i32 4
  %status = call i32 @pipe2(ptr %pipe, i32 524288) ; O_CLOEXEC
  %piped = icmp eq i32 %status, 0
  br i1 %piped, label %next, label %done
next:
  %started = phi i64 [ 1, %start ], [ %one.more, %create ]
  %enough = icmp uge i64 %started, %count
  br i1 %enough, label %done, label %create
create:
  %created = call i32 @pthread_create(ptr %thread, ptr null, ptr @pymlir.serve, ptr @pymlir.pool)
  %one.more = add i64 %started, 1
  br label %next
done:
  ret void
}

; Runs a kernel's entry for each work-group. `sizes` are the grid, the block and the dynamic bytes.
define void @pymlir.run_grid(ptr %entry, [7 x i64] %sizes, ptr %arguments) noinline {
start:
  %plan = alloca { ptr, %Launch }
  %locked = call i32 @pthread_mutex_lock(ptr @pymlir.pool.mutex)
  %process = call i32 @getpid()
  %owner = load i32, ptr @pymlir.pool.process
  %is.started = icmp eq i32 %process, %owner
  br i1 %is.started, label %run, label %begin
begin:
  call void @pymlir.pool.start(i32 %process)
  br label %run
run:
  %threads = load i64, ptr @pymlir.pool.threads
  call void @pymlir.plan(ptr %plan, ptr @pymlir.pool, i64 %threads, ptr %entry, [7 x i64] %sizes)
  call void @pymlir.open(ptr %plan, ptr %arguments)
  call void @pymlir.close(ptr @pymlir.pool)
  %unlocked = call i32 @pthread_mutex_unlock(ptr @pymlir.pool.mutex)
  ret void
}
