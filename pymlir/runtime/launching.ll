; Launching a kernel on this process's threads. It follows pool.ll and support.ll in one module.

; The pool or null, its threads, whether a launch has it, the status of a worker that failed in that
; launch, and how many calls are being profiled. `_Shared` in threads.py is the same.
%Shared = type { ptr, i64, i32, i32, i64 }
@pymlir.shared = global %Shared zeroinitializer

; A kernel's entry for its block size, its code, and the most dynamic bytes.
%Shortcut = type { ptr, ptr, i64 }

; Gives 0, or the status of a thread that failed. While another launch has the pool, the caller
; works alone, in a pool with no workers.
define i32 @pymlir.launch(ptr %entry, ptr %sizes.place, ptr %arguments, ptr %code) {
start:
  %plan = alloca { ptr, %Launch }
  %empty = alloca %Pool
  store %Pool zeroinitializer, ptr %empty
  %sizes = load [7 x i64], ptr %sizes.place
  %grid = load <3 x i64>, ptr %sizes.place, align 8
  %groups = call i64 @llvm.vector.reduce.mul.v3i64(<3 x i64> %grid)
  %threads.place = getelementptr %Shared, ptr @pymlir.shared, i64 0, i32 1
  %taken = getelementptr %Shared, ptr @pymlir.shared, i64 0, i32 2
  %failure.place = getelementptr %Shared, ptr @pymlir.shared, i64 0, i32 3
  %single = icmp eq i64 %groups, 1
  br i1 %single, label %run, label %claim
claim:
  %was = atomicrmw xchg ptr %taken, i32 1 seq_cst
  %free = icmp eq i32 %was, 0
  br i1 %free, label %take, label %run
take:
  %common = load ptr, ptr @pymlir.shared
  store volatile ptr %code, ptr @launched
  br label %run
run:
  %pool = phi ptr [ %empty, %start ], [ %empty, %claim ], [ %common, %take ]
  %threads = load i64, ptr %threads.place
  call void @pymlir.plan(ptr %plan, ptr %pool, i64 %threads, ptr %entry, [7 x i64] %sizes)
  %outer = call ptr @watch(ptr %code)
  %own = call i32 @pymlir.guard(ptr @pymlir.open, ptr %plan, ptr %arguments)
  call void @pymlir.close(ptr %pool)
  %interrupted = call i1 @unwatch(ptr %code, ptr %outer)
  %alone = icmp eq ptr %pool, %empty
  br i1 %alone, label %done, label %release
release:
  store volatile ptr null, ptr @launched
  %failure = atomicrmw xchg ptr %failure.place, i32 0 seq_cst
  store atomic i32 0, ptr %taken seq_cst, align 4
  br label %done
done:
  %others = phi i32 [ 0, %run ], [ %failure, %release ]
  %fine = icmp eq i32 %own, 0
  %first = select i1 %fine, i32 %others, i32 %own
  %status = select i1 %interrupted, i32 2, i32 %first
  ret i32 %status
}

; Launches, unless Python has to start the pool, keep the time, or judge unusual sizes. Gives
; whether it did, and the status. The first seven arguments are the sizes.
define internal { i1, i32 } @take_shortcut(ptr %place, ptr %arguments) {
start:
  %sizes = alloca [7 x i64]
  %shared = load volatile %Shared, ptr @pymlir.shared
  %pool = extractvalue %Shared %shared, 0
  %profiles = extractvalue %Shared %shared, 4
  %is.launch = icmp ne ptr %place, null
  %has.pool = icmp ne ptr %pool, null
  %untimed = icmp eq i64 %profiles, 0
  %possible = and i1 %is.launch, %has.pool
  %allowed = and i1 %possible, %untimed
  br i1 %allowed, label %copy, label %decline
copy:
  %n = phi i64 [ 0, %start ], [ %next, %copy ]
  %slot = getelementptr ptr, ptr %arguments, i64 %n
  %from = load ptr, ptr %slot
  %size = load i64, ptr %from
  %to = getelementptr i64, ptr %sizes, i64 %n
  store i64 %size, ptr %to
  %next = add i64 %n, 1
  %more = icmp ult i64 %next, 7
  br i1 %more, label %copy, label %judge
judge:
  %shortcut = load %Shortcut, ptr %place
  %most = extractvalue %Shortcut %shortcut, 2
  %grid = load <3 x i64>, ptr %sizes, align 8
  %lasts = sub <3 x i64> %grid, splat (i64 1)
  %usual = icmp ult <3 x i64> %lasts, <i64 2147483647, i64 65535, i64 65535>
  %grid.fits = call i1 @llvm.vector.reduce.and.v3i1(<3 x i1> %usual)
  %bytes.fit = icmp ule i64 %size, %most
  %fits = and i1 %grid.fits, %bytes.fit
  br i1 %fits, label %launch, label %decline
launch:
  ; Ctrl-C stops the kernel if it would stop the host code.
  %main = load volatile i64, ptr @main_thread
  %self = call i64 @pthread_self()
  %is.main = icmp eq i64 %self, %main
  %host = load volatile ptr, ptr @watched
  %is.watched = icmp ne ptr %host, null
  %stops = and i1 %is.main, %is.watched
  %own.code = extractvalue %Shortcut %shortcut, 1
  %code = select i1 %stops, ptr %own.code, ptr null
  %entry = extractvalue %Shortcut %shortcut, 0
  %parameters = getelementptr ptr, ptr %arguments, i64 7
  %status = call i32 @pymlir.launch(ptr %entry, ptr %sizes, ptr %parameters, ptr %code)
  %outcome = insertvalue { i1, i32 } { i1 true, i32 0 }, i32 %status, 1
  ret { i1, i32 } %outcome
decline:
  ret { i1, i32 } zeroinitializer
}
