// A libamdhip64 that hands every call to hip_stand_in.py, with its arguments as 64-bit words.
#include <stdint.h>

typedef uint64_t word;
int (*handle_call)(const char *name, const word *arguments);

// No call has more than 11 arguments, and none is a float. Those beyond a call's own are junk.
#define FORWARD(name)                                                                   \
  int name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, \
           word k) {                                                                    \
    return handle_call(#name, (word[]){a, b, c, d, e, f, g, h, i, j, k});               \
  }

FORWARD(hipInit)
FORWARD(hipGetDeviceCount)
FORWARD(hipGetDevicePropertiesR0600)
FORWARD(hipGetDevice)
FORWARD(hipSetDevice)
FORWARD(hipGetLastError)
FORWARD(hipDeviceSynchronize)
FORWARD(hipMalloc)
FORWARD(hipMallocManaged)
FORWARD(hipExtMallocWithFlags)
FORWARD(hipIpcGetMemHandle)
FORWARD(hipIpcCloseMemHandle)
FORWARD(hipFree)
FORWARD(hipMemPoolCreate)
FORWARD(hipMemPoolSetAttribute)
FORWARD(hipMallocFromPoolAsync)
FORWARD(hipFreeAsync)
FORWARD(hipMemcpyAsync)
FORWARD(hipMemsetD8Async)
FORWARD(hipMemsetD16Async)
FORWARD(hipMemsetD32Async)
FORWARD(hipHostRegister)
FORWARD(hipHostUnregister)
FORWARD(hipHostGetDevicePointer)
FORWARD(hipPointerGetAttribute)
FORWARD(hipModuleLoadData)
FORWARD(hipModuleUnload)
FORWARD(hipModuleGetFunction)
FORWARD(hipFuncGetAttribute)
FORWARD(hipModuleLaunchKernel)
FORWARD(hipGraphCreate)
FORWARD(hipGraphAddKernelNode)
FORWARD(hipGraphInstantiateWithFlags)
FORWARD(hipGraphExecKernelNodeSetParams)
FORWARD(hipGraphLaunch)
FORWARD(hipGraphDestroy)
FORWARD(hipGraphExecDestroy)
FORWARD(hipStreamSynchronize)
FORWARD(hipStreamWaitEvent)
FORWARD(hipStreamIsCapturing)
FORWARD(hipThreadExchangeStreamCaptureMode)
FORWARD(hipEventCreateWithFlags)
FORWARD(hipEventDestroy)
FORWARD(hipEventRecord)
FORWARD(hipEventQuery)
FORWARD(hipEventSynchronize)
FORWARD(hipEventElapsedTime)

typedef struct { char reserved[64]; } hipIpcMemHandle_t;

int hipIpcOpenMemHandle(void **result, hipIpcMemHandle_t handle, unsigned flags) {
  return handle_call("hipIpcOpenMemHandle", (word[]){(word)result, (word)&handle, flags});
}

const char *hipGetErrorName(int status) {
  return status == 2 ? "hipErrorOutOfMemory" : status == 100 ? "hipErrorNoDevice" : "hipErrorUnknown";
}
