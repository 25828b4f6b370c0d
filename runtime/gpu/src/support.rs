//! What the code that `#[gpu]` generates calls. Nothing else should.
//!
//! The functions that return their argument are there for their bounds: in a function's shadow,
//! they make rustc refuse a type that the translation does not handle, at its place in the source.

use crate::{Rng, Value};
use std::any::TypeId;
use std::marker::PhantomData;

pub use crate::value::{Field, Ty};
pub use inventory::submit;

/// The struct that stands for a marked function.
#[diagnostic::on_unimplemented(message = "a `#[gpu]` function can call only marked functions")]
pub trait Marked: 'static {
    /// Made of the callees' own, so that rustc reports recursion as a cycle.
    const NOT_RECURSIVE: ();

    fn describe() -> Function;

    fn call() -> Hole {
        Hole::Call(TypeId::of::<Self>(), Self::describe)
    }
}

/// A function in CUDA C, with `@name@` for its name, and `@0@`, `@1@` and so on for its holes.
pub struct Function {
    pub name: &'static str,
    pub c: &'static str,
    pub holes: Vec<Hole>,
}

pub enum Hole {
    Type(Ty),
    /// A value's bytes, with zeros for padding.
    Constant(Ty, Vec<u8>),
    Call(TypeId, fn() -> Function),
}

impl Hole {
    pub fn constant<T: Value>(value: T) -> Hole {
        let (ty, mut bytes) = (T::ty(), vec![0; size_of::<T>()]);
        // SAFETY: these are the bytes of a `T`.
        unsafe { ty.copy_without_padding(crate::as_bytes(&[value]), &mut bytes) };
        Hole::Constant(ty, bytes)
    }

    pub fn parameter<T: Value>() -> Hole {
        Hole::Type(T::ty())
    }

    pub fn reference<T: Borrowable + ?Sized>() -> Hole {
        Hole::Type(T::borrowed())
    }

    pub fn outcome<T: Outcome>() -> Hole {
        Hole::Type(T::outcome())
    }
}

/// Leads from a function's own type, which is all that a transform is given, to its translation.
pub struct Registration {
    pub item: fn() -> TypeId,
    pub describe: fn() -> Function,
}

inventory::collect!(Registration);

/// The translation of a function. `item` is `TypeId::of`, for the function's type.
///
/// A notebook compiles a function anew into each cell that needs it, and every version has the same
/// type, marked or not. The caller's version is the one in the library that `item` is in.
pub fn find(item: fn() -> TypeId) -> Option<Function> {
    let (id, library) = (item(), library_of(item as *const ()));
    let mut versions = inventory::iter::<Registration>().filter(|it| (it.item)() == id);
    let own = versions.find(|&it| library_of(std::ptr::from_ref(it).cast()) == library);
    own.map(|it| (it.describe)())
}

/// Where the library or program that holds the address is loaded. In a static program this is 0.
fn library_of(address: *const ()) -> usize {
    // SAFETY: the struct is all pointers, which may be null, and `dladdr` reads no address.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address.cast(), &mut info);
        info.dli_fbase.addr()
    }
}

/// Learns the type of an expression in the shadow.
pub struct Slot<T>(PhantomData<T>);

impl<T> Slot<T> {
    pub const NEW: Slot<T> = Slot(PhantomData);

    pub fn holds(&self, value: T) -> T {
        value
    }

    pub fn hole(&self) -> Hole
    where
        T: Outcome,
    {
        Hole::outcome::<T>()
    }
}

#[diagnostic::on_unimplemented(
    message = "a GPU cannot hold `{Self}`",
    label = "not plain data",
    note = "a GPU holds numbers of up to 64 bits, `bool`, `Copy` structs marked `#[gpu]`, \
            and arrays and tuples of those; only a parameter or a `let` can be a reference"
)]
pub trait Outcome {
    fn outcome() -> Ty;
}

#[diagnostic::do_not_recommend]
impl<T: Value> Outcome for T {
    fn outcome() -> Ty {
        T::ty()
    }
}

impl Outcome for () {
    fn outcome() -> Ty {
        Ty::Unit
    }
}

#[diagnostic::on_unimplemented(
    message = "a `#[gpu]` function cannot borrow `{Self}`",
    note = "it can borrow plain data and slices of that"
)]
pub trait Borrowable {
    fn borrowed() -> Ty;
}

#[diagnostic::do_not_recommend]
impl<T: Value> Borrowable for T {
    fn borrowed() -> Ty {
        Ty::Reference(Box::new(T::ty()))
    }
}

impl<T: Value> Borrowable for [T] {
    fn borrowed() -> Ty {
        Ty::Slice(Box::new(T::ty()))
    }
}

#[diagnostic::on_unimplemented(
    message = "in a `#[gpu]` function, this needs a number or a `bool`, not `{Self}`"
)]
pub trait Scalar {}

impl<T: Scalar> Scalar for &T {}
impl<T: Scalar> Scalar for &mut T {}

#[diagnostic::on_unimplemented(
    message = "in a `#[gpu]` function, this needs an array or a slice, not `{Self}`"
)]
pub trait Sequence {}

impl<T> Sequence for [T] {}
impl<T, const N: usize> Sequence for [T; N] {}
impl<T: Sequence + ?Sized> Sequence for &T {}
impl<T: Sequence + ?Sized> Sequence for &mut T {}

#[diagnostic::on_unimplemented(
    message = "in a `#[gpu]` function, only `gpu::Rng` has this method, not `{Self}`"
)]
pub trait Generator {}

impl Generator for Rng {}
impl Generator for &mut Rng {}

pub fn value<T: Value>(value: T) -> T {
    value
}

pub fn scalar<T: Scalar>(value: T) -> T {
    value
}

pub fn sequence<T: Sequence>(value: T) -> T {
    value
}

pub fn index(value: usize) -> usize {
    value
}

pub fn new_rng(value: Rng) -> Rng {
    value
}

pub fn rng<T: Generator>(_: &T) {}
