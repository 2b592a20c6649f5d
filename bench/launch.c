/* Prints, as JSON, the nanoseconds of a repeated lookup, of kjit_launch and of cuLaunchKernel. */
#include <dlfcn.h>
#include <kjit/kjit.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kBatch = 200, kRounds = 1000, kSides = 3 };

static void must(int status, const char* what) {
  if (status != 0) {
    fprintf(stderr, "%s gave %d: %s\n", what, status, kjit_last_error());
    exit(1);
  }
}

static void* driver(const char* name) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = library == NULL ? NULL : dlsym(library, name);
  must(function == NULL, name);
  return function;
}

#define CALL(name, types, ...) must(((int(*) types)driver(name))(__VA_ARGS__), name)

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int ascending(const void* one, const void* other) {
  const double gap = *(const double*)one - *(const double*)other;
  return (gap > 0) - (gap < 0);
}

int main(void) {
  void* context = NULL;
  void* stream = NULL;
  CALL("cuInit", (unsigned), 0);
  CALL("cuDevicePrimaryCtxRetain", (void**, int), &context, 0);
  CALL("cuCtxSetCurrent", (void*), context);
  /* Not the null stream, on which libkjit need not ask about a capture. */
  CALL("cuStreamCreate", (void**, unsigned), &stream, 1);

  const kjit_request request = {sizeof request, "idle", "{\"n\":4096,\"k\":2048}"};
  kjit_module* module = NULL;
  kjit_kernel* kernel = NULL;
  must(kjit_load(NULL, &request, &module), "kjit_load");
  must(kjit_get_kernel(module, NULL, &kernel), "kjit_get_kernel");

  /* A copy of its own, since kjit_get_function would spare libkjit that question too. */
  static char image[1 << 20];
  const kjit_kernel_info* info = kjit_get_kernel_info(kernel);
  FILE* file = fopen(info->module->path, "rb");
  must(file == NULL || fread(image, 1, sizeof image, file) == 0, "reading the cubin");
  void* copy = NULL;
  void* function = NULL;
  CALL("cuModuleLoadData", (void**, const void*), &copy, image);
  CALL("cuModuleGetFunction", (void**, void*, const char*), &function, copy, info->symbol);
  int (*launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                void**, void**) = driver("cuLaunchKernel");

  void* memory = NULL;
  float a = 2;
  int n = 7;
  void* args[] = {&memory, &memory, &a, &n};
  const size_t sizes[] = {sizeof memory, sizeof memory, sizeof a, sizeof n};
  const kjit_launch_config config = {sizeof config, {1, 1, 1}, {128, 1, 1}, .stream = stream};

  static double times[kSides][kRounds];
  for (int round = 0; round < kRounds; ++round) {
    for (int turn = 0; turn < kSides; ++turn) {
      const int side = round % 2 == 0 ? turn : kSides - 1 - turn;
      const double start = now();
      for (int i = 0; i < kBatch; ++i) {
        if (side == 0) {
          kjit_module* again = NULL;
          must(kjit_load(NULL, &request, &again), "kjit_load");
          must(kjit_get_kernel(again, NULL, &kernel), "kjit_get_kernel");
          kjit_release(again);
        } else if (side == 1) {
          must(kjit_launch(kernel, &config, args, sizes, 4), "kjit_launch");
        } else {
          must(launch(function, 1, 1, 1, 128, 1, 1, 0, stream, args, NULL), "cuLaunchKernel");
        }
      }
      times[side][round] = (now() - start) / kBatch;
      CALL("cuStreamSynchronize", (void*), stream);
    }
  }
  for (int side = 0; side < kSides; ++side) {
    qsort(times[side], kRounds, sizeof(double), ascending);
  }
  printf("{\"lookup\": %f, \"kjit_launch\": %f, \"cuLaunchKernel\": %f}\n", times[0][kRounds / 2],
         times[1][kRounds / 2], times[2][kRounds / 2]);
  return 0;
}
