/* A tvm-ffi library, with a plain function beside. */
#include <tvm/ffi/c_api.h>

int __tvm_ffi_add_one(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result) {
  if (count != 1) {
    TVMFFIErrorSetRaisedFromCStr("TypeError", "add_one takes one tensor");
    return -1;
  }
  const DLTensor* x = args[0].type_index == kTVMFFIDLTensorPtr
                          ? args[0].v_ptr
                          : (const void*)((const char*)args[0].v_obj + sizeof(TVMFFIObject));
  for (int64_t i = 0; i < x->shape[0]; ++i) {
    ((float*)x->data)[i] += 1;
  }
  return 0;
}

int first(const float* x) { return (int)x[0]; }
