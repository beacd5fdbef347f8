//! Gives a field to libtorch to own, for `into_tensor`. `Tensor::from_blob` would only borrow it, and
//! the tensor could then outlive its memory.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

use forkless::{DType, Field};
use tch::Tensor;

unsafe extern "C" {
    fn forkless_from_blob(
        data: *mut c_void,
        shape: *const i64,
        rank: usize,
        scalar_type: c_int,
        owner: *mut c_void,
        release: unsafe extern "C" fn(*mut c_void),
    ) -> *mut torch_sys::C_tensor;
}

unsafe extern "C" fn release(owner: *mut c_void) {
    // SAFETY: `owner` is the box that `tensor` leaked, and libtorch calls this once, on any thread.
    drop(unsafe { Box::from_raw(owner.cast::<Field>()) });
}

pub(crate) fn tensor(field: Field) -> Tensor {
    // The values of `c10::ScalarType`, which saved models depend on.
    let scalar_type = match field.dtype() {
        DType::U8 => 0,
        DType::I64 => 4,
        DType::F16 => 5,
        DType::F32 => 6,
        DType::F64 => 7,
        DType::Bool => 11,
        DType::BF16 => 15,
        other => unreachable!("forkless-tch is released together with forkless, but lacks {other}"),
    };
    let shape: Vec<i64> = field.shape().iter().map(|&side| side as i64).collect();
    let owner = Box::into_raw(Box::new(field));
    // SAFETY: the bytes match the shape and type, and belong to `owner`, which nothing else refers
    // to and which lives until the storage releases it. `Tensor` takes over the C++ object.
    unsafe {
        let data = (*owner).bytes_mut().as_mut_ptr().cast();
        let raw = forkless_from_blob(
            data,
            shape.as_ptr(),
            shape.len(),
            scalar_type,
            owner.cast(),
            release,
        );
        assert!(!raw.is_null(), "libtorch could not allocate a tensor's header");
        Tensor::from_ptr(raw)
    }
}
