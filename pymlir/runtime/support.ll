; Calling compiled code so that a failure, a crash or Ctrl-C comes back as a status.

declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare i32 @raise(i32)
declare ptr @pthread_getspecific(i32)
declare i32 @pthread_setspecific(i32, ptr)
declare i32 @sigaction(i32, ptr, ptr)
declare i32 @mprotect(ptr, i64, i32)
declare i64 @pthread_self()
declare i32 @pthread_kill(i64, i32)
declare i64 @time(ptr)
declare ptr @malloc(i64)
declare void @free(ptr)

; A jmp_buf, the entry that was called, and the first of the allocations that the call holds.
%Jump = type { [64 x i64], ptr, ptr }
; The next, and the memory.
%Held = type { ptr, ptr }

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
  %jump = alloca %Jump, align 16
  %entry.place = getelementptr %Jump, ptr %jump, i64 0, i32 1
  store volatile ptr %entry, ptr %entry.place
  %held = getelementptr %Jump, ptr %jump, i64 0, i32 2
  store volatile ptr null, ptr %held
  %outer = call ptr @pymlir.set_jump(ptr %jump)
  %status = call i32 @_setjmp(ptr %jump) returns_twice
  %fresh = icmp eq i32 %status, 0
  br i1 %fresh, label %run, label %done
run:
  call void %entry(ptr %first, ptr %second)
  br label %done
done:
  %own = call ptr @pymlir.set_jump(ptr %outer)
  %raised = icmp eq i32 %status, -1
  %interrupted = icmp eq i32 %status, 2
  %failed = or i1 %raised, %interrupted
  %first.held = load volatile ptr, ptr %held
  call void @let_go(ptr %first.held, i1 %failed)
  ret i32 %status
}

; What a call holds at its end is its results, unless it failed. After a crash the heap may be
; damaged, and is left alone.
define internal void @let_go(ptr %first, i1 %failed) {
start:
  br label %test
test:
  %held = phi ptr [ %first, %start ], [ %next, %one ]
  %none = icmp eq ptr %held, null
  br i1 %none, label %done, label %one
one:
  %entry = load %Held, ptr %held
  %next = extractvalue %Held %entry, 0
  %memory = extractvalue %Held %entry, 1
  %lost = select i1 %failed, ptr %memory, ptr null
  call void @free(ptr %lost)
  call void @free(ptr %held)
  br label %test
done:
  ret void
}

define internal ptr @held_by_call() {
  %key = load i32, ptr @pymlir.key
  %jump = call ptr @pthread_getspecific(i32 %key)
  %held = getelementptr %Jump, ptr %jump, i64 0, i32 2
  ret ptr %held
}

define ptr @pymlir.malloc(i64 %size) {
  %held = call ptr @malloc(i64 16)
  %none = icmp eq ptr %held, null
  br i1 %none, label %fail, label %hold
hold:
  %memory = call ptr @malloc(i64 %size)
  %list = call ptr @held_by_call()
  %next = load ptr, ptr %list
  %half = insertvalue %Held poison, ptr %next, 0
  %entry = insertvalue %Held %half, ptr %memory, 1
  store %Held %entry, ptr %held
  store ptr %held, ptr %list
  ret ptr %memory
fail:
  ret ptr null
}

; Of any memory, held or not.
define void @pymlir.free(ptr %memory) {
start:
  %list = call ptr @held_by_call()
  br label %test
test:
  %link = phi ptr [ %list, %start ], [ %held, %compare ]
  %held = load ptr, ptr %link
  %none = icmp eq ptr %held, null
  br i1 %none, label %done, label %compare
compare:
  %entry = load %Held, ptr %held
  %own = extractvalue %Held %entry, 1
  %found = icmp eq ptr %own, %memory
  br i1 %found, label %unlink, label %test
unlink:
  %next = extractvalue %Held %entry, 0
  store ptr %next, ptr %link
  call void @free(ptr %held)
  br label %done
done:
  call void @free(ptr %memory)
  ret void
}

; Python's function for a library's helpers, and for each helper a %Shortcut or null.
%Dispatch = type { ptr, [0 x ptr] }

; Calls a helper in Python, out of which nothing may jump. After a launch that failed without
; Python, that only raises the failure. After Ctrl-C it is not entered: it would raise too early.
define void @pymlir.help(ptr %dispatch, i64 %number, ptr %arguments, ptr %results) {
start:
  %jump = call ptr @pymlir.set_jump(ptr null)
  %place = getelementptr %Dispatch, ptr %dispatch, i64 0, i32 1, i64 %number
  %shortcut = load ptr, ptr %place
  %outcome = call { i1, i32 } @take_shortcut(ptr %shortcut, ptr %arguments)
  %taken = extractvalue { i1, i32 } %outcome, 0
  %failure = extractvalue { i1, i32 } %outcome, 1
  %sound = icmp eq i32 %failure, 0
  %stopped = icmp eq i32 %failure, 2
  %settled = or i1 %sound, %stopped
  %served = and i1 %taken, %settled
  br i1 %served, label %back, label %ask
ask:
  %python = load ptr, ptr %dispatch
  %answer = call i32 %python(i64 %number, ptr %arguments, ptr %results, i32 %failure)
  br label %back
back:
  %status = phi i32 [ %failure, %start ], [ %answer, %ask ]
  %none = call ptr @pymlir.set_jump(ptr %jump)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %done, label %leave
leave:
  call void @_longjmp(ptr %jump, i32 %status)
  unreachable
done:
  ret void
}

; A signal handler. A fault of other code goes to the earlier handler.
define void @pymlir.crashed(i32 %signal) {
  %jump = call ptr @pymlir.set_jump(ptr null)
  %foreign = icmp eq ptr %jump, null
  br i1 %foreign, label %hand_back, label %own
own:
  %cause = call i32 @pymlir.cause(i32 %signal, ptr %jump)
  %none = icmp eq i32 %cause, 0
  br i1 %none, label %again, label %leave
again:
  %slept = call i32 @usleep(i32 1000)
  %null = call ptr @pymlir.set_jump(ptr %jump)
  ret void
leave:
  call void @_longjmp(ptr %jump, i32 %cause)
  unreachable
hand_back:
  %action = getelementptr [32 x i64], ptr @pymlir.actions, i32 %signal
  %status = call i32 @sigaction(i32 %signal, ptr %action, ptr null)
  %raised = call i32 @raise(i32 %signal)
  ret void
}

; Ctrl-C takes away the right to execute the code that the main thread has called. Each thread
; that is in it then faults at an instruction of ours, and never inside a library that holds locks.

; The start and the size of that code; the same once it is closed; and of the main thread's launch.
@watched = internal global ptr null
@closed = internal global ptr null
@launched = internal global ptr null
@main_thread = internal global i64 0
@opened_at = internal global i64 0
@python_handler = internal global ptr null

define internal void @protect(ptr %code, i32 %rights) {
  %range = load { ptr, i64 }, ptr %code
  %start = extractvalue { ptr, i64 } %range, 0
  %size = extractvalue { ptr, i64 } %range, 1
  %status = call i32 @mprotect(ptr %start, i64 %size, i32 %rights)
  ret void
}

; The handler of SIGINT.
define internal void @interrupted(i32 %signal, ptr %info, ptr %context) {
  %python = load ptr, ptr @python_handler
  %code = load volatile ptr, ptr @watched
  %idle = icmp eq ptr %code, null
  br i1 %idle, label %done, label %whose
whose:
  %main = load volatile i64, ptr @main_thread
  %self = call i64 @pthread_self()
  %is.main = icmp eq i64 %self, %main
  br i1 %is.main, label %claim, label %forward
forward:
  %sent = call i32 @pthread_kill(i64 %main, i32 %signal)
  ret void
claim:
  %outcome = cmpxchg ptr @closed, ptr null, ptr %code seq_cst seq_cst
  %first = extractvalue { ptr, i1 } %outcome, 1
  br i1 %first, label %close, label %done
close:
  call void @protect(ptr %code, i32 1)
  br label %done
done:
  call void %python(i32 %signal, ptr %info, ptr %context)
  ret void
}

; Why a thread has faulted: the signal of its crash, SIGINT, or 0 if it is to try again.
define internal i32 @pymlir.cause(i32 %signal, ptr %jump) {
  %code = load atomic ptr, ptr @closed seq_cst, align 8
  %is.closed = icmp ne ptr %code, null
  %main = load volatile i64, ptr @main_thread
  %self = call i64 @pthread_self()
  %is.main = icmp eq i64 %self, %main
  %entry.place = getelementptr %Jump, ptr %jump, i64 0, i32 1
  %entry = load ptr, ptr %entry.place
  %is.worker = icmp eq ptr %entry, @pymlir.serve
  %launch = load volatile ptr, ptr @launched
  %is.launch = icmp eq ptr %launch, %code
  %helps.main = and i1 %is.worker, %is.launch
  %for.main = or i1 %is.main, %helps.main
  %stops = and i1 %is.closed, %for.main
  ; Another thread's fault may be seen only after the code is open again.
  %opened = load volatile i64, ptr @opened_at
  %now = call i64 @time(ptr null)
  %since = sub i64 %now, %opened
  %lately = icmp ule i64 %since, 1
  %waits = or i1 %is.closed, %lately
  %otherwise = select i1 %waits, i32 0, i32 %signal
  %cause = select i1 %stops, i32 2, i32 %otherwise
  ret i32 %cause
}

; Gives what was watched before. `signal.signal` removes our handler, so each call looks for it.
define internal ptr @watch(ptr %code) {
  %action = alloca [32 x i64]
  %none = icmp eq ptr %code, null
  br i1 %none, label %unwatched, label %look
unwatched:
  ret ptr null
look:
  %found = call i32 @sigaction(i32 2, ptr null, ptr %action)
  %handler = load ptr, ptr %action
  %known = load ptr, ptr @python_handler
  %is.first = icmp eq ptr %known, null
  %is.function = icmp ugt ptr %handler, inttoptr (i64 1 to ptr)
  %is.new = and i1 %is.first, %is.function
  %is.known = icmp eq ptr %handler, %known
  %is.again = and i1 %is.known, %is.function
  %is.python = or i1 %is.new, %is.again
  br i1 %is.python, label %install, label %start
install:
  store ptr %handler, ptr @python_handler
  store ptr @interrupted, ptr %action
  %installed = call i32 @sigaction(i32 2, ptr %action, ptr null)
  br label %start
start:
  %self = call i64 @pthread_self()
  store volatile i64 %self, ptr @main_thread
  %outer = load volatile ptr, ptr @watched
  store volatile ptr %code, ptr @watched
  ret ptr %outer
}

; Gives whether Ctrl-C came meanwhile.
define internal i1 @unwatch(ptr %code, ptr %outer) {
  %none = icmp eq ptr %code, null
  br i1 %none, label %done, label %stop
stop:
  store volatile ptr %outer, ptr @watched
  %shut = load volatile ptr, ptr @closed
  %is.closed = icmp eq ptr %shut, %code
  br i1 %is.closed, label %open, label %done
open:
  call void @protect(ptr %code, i32 5)
  %now = call i64 @time(ptr null)
  store volatile i64 %now, ptr @opened_at
  store atomic ptr null, ptr @closed seq_cst, align 8
  ret i1 true
done:
  ret i1 false
}

; As the guard. With `code`, Ctrl-C stops the call.
define i32 @pymlir.call(ptr %entry, ptr %first, ptr %second, ptr %code) {
  %outer = call ptr @watch(ptr %code)
  %status = call i32 @pymlir.guard(ptr %entry, ptr %first, ptr %second)
  %interrupted = call i1 @unwatch(ptr %code, ptr %outer)
  ret i32 %status
}
