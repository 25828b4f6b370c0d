//! The types that a GPU can hold, each with its layout.
//!
//! C is given the layout that rustc chose, so a batch goes to the device as it lies in memory.

use std::mem::{MaybeUninit, offset_of};

/// The memory of values, in which padding may be uninitialized.
pub type Bytes = [MaybeUninit<u8>];

/// Plain data that a GPU can hold: a number, a `bool`, a `#[gpu]` struct, or an array or a tuple
/// of them.
///
/// # Safety
/// `ty` gives the type's true layout, and any values of the fields make a valid value. `#[gpu]`
/// implements this for a struct.
#[diagnostic::on_unimplemented(
    message = "a GPU cannot hold `{Self}`",
    label = "not plain data",
    note = "a GPU holds numbers of up to 64 bits, `bool`, `Copy` structs marked `#[gpu]`, \
            and arrays and tuples of those"
)]
pub unsafe trait Value: Copy + Send + Sync + 'static {
    #[doc(hidden)]
    fn ty() -> Ty;
}

pub fn as_bytes<T: Value>(values: &[T]) -> &Bytes {
    // SAFETY: any memory can be read as bytes that may be uninitialized.
    unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Ty {
    /// Its name in C, and its size.
    Scalar(&'static str, usize),
    Array(Box<Ty>, usize),
    Record {
        name: &'static str,
        size: usize,
        /// In the order of their offsets.
        fields: Vec<Field>,
    },
    Reference(Box<Ty>),
    Slice(Box<Ty>),
    Unit,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Field {
    pub(crate) name: &'static str,
    pub(crate) offset: usize,
    pub(crate) ty: Ty,
}

impl Field {
    pub fn of<T: Value>(name: &'static str, offset: usize) -> Field {
        let ty = T::ty();
        Field { name, offset, ty }
    }
}

impl Ty {
    pub fn record<T>(name: &'static str, fields: Vec<Field>) -> Ty {
        Ty::sorted(name, size_of::<T>(), fields)
    }

    fn sorted(name: &'static str, size: usize, mut fields: Vec<Field>) -> Ty {
        fields.sort_by_key(|field| field.offset);
        Ty::Record { name, size, fields }
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Ty::Scalar(_, size) | Ty::Record { size, .. } => *size,
            Ty::Array(item, len) => item.size() * len,
            Ty::Reference(_) => 8,
            Ty::Slice(_) => 16,
            Ty::Unit => 0,
        }
    }

    /// Copies a value, and leaves `to` as it is wherever the value has padding.
    ///
    /// # Safety
    /// `from` starts with a value of this type.
    pub(crate) unsafe fn copy_without_padding(&self, from: &Bytes, to: &mut [u8]) {
        let parts: Vec<(&Ty, usize)> = match self {
            Ty::Array(item, len) => (0..*len).map(|it| (&**item, it * item.size())).collect(),
            Ty::Record { fields, .. } => fields.iter().map(|it| (&it.ty, it.offset)).collect(),
            _ => {
                // SAFETY: a scalar has no padding.
                let scalar = unsafe { from[..self.size()].assume_init_ref() };
                return to[..scalar.len()].copy_from_slice(scalar);
            }
        };
        for (ty, offset) in parts {
            // SAFETY: the part lies at its offset.
            unsafe { ty.copy_without_padding(&from[offset..], &mut to[offset..]) };
        }
    }
}

macro_rules! scalars {
    ($($type:ty: $name:literal),*) => {$(
        // SAFETY: the C type has the same size and representation.
        #[diagnostic::do_not_recommend]
        unsafe impl Value for $type {
            fn ty() -> Ty {
                Ty::Scalar($name, size_of::<$type>())
            }
        }

        impl crate::support::Scalar for $type {}
    )*};
}

scalars!(bool: "bool", f32: "float", f64: "double");
scalars!(i8: "bc::i8", i16: "bc::i16", i32: "bc::i32", i64: "bc::i64");
scalars!(u8: "bc::u8", u16: "bc::u16", u32: "bc::u32", u64: "bc::u64");
#[cfg(target_pointer_width = "64")]
scalars!(isize: "bc::i64", usize: "bc::u64");

// SAFETY: an array's items lie side by side in both languages.
unsafe impl<T: Value, const N: usize> Value for [T; N] {
    fn ty() -> Ty {
        const { assert!(N > 0, "a GPU cannot hold an empty array") };
        Ty::Array(Box::new(T::ty()), N)
    }
}

macro_rules! tuples {
    ($(($($type:ident $index:tt),*))*) => {$(
        // SAFETY: every field is listed at its own offset.
        #[diagnostic::do_not_recommend]
        unsafe impl<$($type: Value),*> Value for ($($type,)*) {
            fn ty() -> Ty {
                let fields = vec![
                    $(Field::of::<$type>(concat!("_", $index), offset_of!(Self, $index))),*
                ];
                Ty::record::<Self>("Tuple", fields)
            }
        }
    )*};
}

tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5) (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
