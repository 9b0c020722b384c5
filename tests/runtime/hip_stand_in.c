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
FORWARD(hipGetDevicePropertiesR0600)
FORWARD(hipMalloc)
FORWARD(hipMallocManaged)
FORWARD(hipFree)
FORWARD(hipMemcpy)
FORWARD(hipHostRegister)
FORWARD(hipHostUnregister)
FORWARD(hipModuleLoadData)
FORWARD(hipModuleUnload)
FORWARD(hipModuleGetFunction)
FORWARD(hipModuleLaunchKernel)
FORWARD(hipDeviceSynchronize)
FORWARD(hipEventCreate)
FORWARD(hipEventDestroy)
FORWARD(hipEventRecord)
FORWARD(hipEventSynchronize)
FORWARD(hipEventElapsedTime)
