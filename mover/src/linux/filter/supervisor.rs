//! Answering the calls that the filter stops, as the library would have.
//!
//! A call that needs no change goes on in its own process. So does any call of a process that the
//! supervisor may not look into, which is then like a program that no mover reaches.

use core::cell::Cell;

use super::kernel::{self, Listener, Stopped};
use super::remote::Remote;
use crate::linux::databases;
use crate::linux::sockets::{Address, asked_number, is_tcp, moved};
use crate::linux::sys::{self, BIND, CONNECT, EINVAL, Fd, GETPEERNAME, GETSOCKNAME, POLLIN};
use crate::linux::sys::{Owned, Result, address_of};
use crate::table::Call;

/// No descriptor has this number. Asked for its address, a supervisor answers with its own pid.
pub const GREETING: u32 = 0xbe47_4be4;
const STDERR: Fd = Fd(2);

/// Returns when no filtered process is left.
///
/// With nobody listening, each of the four calls would fail. So this process only holds the
/// listener, and replaces the child that answers if that is killed.
pub fn keep(listener: Listener) {
    let keeper = kernel::pid();
    listener.wake_directly();
    loop {
        match kernel::fork_unseen() {
            Ok(0) | Err(_) => return serve(listener, keeper),
            Ok(child) if sys::wait(child).is_some() => return,
            Ok(_) => sys::sleep(10),
        }
    }
}

fn serve(listener: Listener, keeper: usize) {
    const POLLHUP: i16 = 0x10;
    kernel::forget_children();
    loop {
        let events = listener.0.poll(POLLIN, u32::MAX.into()).unwrap_or(0);
        if events & POLLHUP != 0 {
            return;
        }
        let Some(Ok(stopped)) = (events & POLLIN != 0).then(|| listener.receive()) else {
            continue;
        };
        let request = Request { listener, stopped };
        match request.stopped.number as usize {
            _ if request.stopped.arguments[0] as u32 == GREETING => {
                request.answer(Some(Ok(keeper)))
            }
            number if number == BIND.here() => request.moving(Call::Bind),
            number if number == CONNECT.here() => request.moving(Call::Connect),
            number if number == GETSOCKNAME.here() => request.answer(request.naming(Call::Bind)),
            _ => request.answer(request.naming(Call::Connect)),
        }
    }
}

struct Request {
    listener: Listener,
    stopped: Stopped,
}

impl Request {
    fn answer(&self, result: Option<Result<usize>>) {
        self.listener.answer(&self.stopped, result);
    }

    fn thread(&self) -> usize {
        self.stopped.thread as usize
    }

    /// The process, and a copy of the socket that its call is about.
    fn socket(&self) -> Option<(Remote<'static>, Owned)> {
        let process = Remote::of(self.thread())?;
        let socket = process.descriptor(self.stopped.arguments[0]).filter(|it| is_tcp(it.0))?;
        self.listener.is_waiting(&self.stopped).then_some((process, socket))
    }

    fn moving(&self, call: Call) {
        let mut room = [0; 128];
        let bytes = self.address(&mut room).unwrap_or_default();
        // SAFETY: the bytes go with their own length.
        let asked = unsafe { Address::read(bytes.as_ptr(), bytes.len() as u32) };
        if let Some(asked) = asked.filter(|it| it.may_move(call)) {
            self.answer_aside(|| self.make(call, &asked));
        } else if let Some(number) = databases::number_at(bytes).filter(|_| call == Call::Connect) {
            self.answer_aside(|| self.connect_to_copy(number));
        } else {
            self.answer(None);
        }
    }

    /// A question or a connection may take long, and the other calls must not wait for it.
    fn answer_aside(&self, make: impl FnOnce() -> Option<Result<()>>) {
        let child = kernel::fork();
        if !matches!(child, Ok(1..)) {
            self.answer(make().map(|result| result.map(|()| 0)));
            let _ = kernel::copy_descriptor(Fd(0), STDERR);
        }
        if child == Ok(0) {
            sys::exit(0);
        }
    }

    fn address<'a>(&self, room: &'a mut [u8]) -> Option<&'a [u8]> {
        let [_, start, length, ..] = self.stopped.arguments;
        let bytes = room.get_mut(..length as u32 as usize)?;
        kernel::read_memory(self.thread(), start, bytes).map(|()| &*bytes)
    }

    /// Like [`Request::make`], for the Unix socket of one of the machine's databases.
    fn connect_to_copy(&self, number: u16) -> Option<Result<()>> {
        let process = Remote::of(self.thread())?;
        let socket = process.descriptor(self.stopped.arguments[0])?;
        let real = |address: &[u8]| {
            let arguments = [socket.0.0, address.as_ptr().expose_provenance(), address.len()];
            // SAFETY: the address goes with its own length.
            unsafe { sys::unfiltered(CONNECT, arguments) }
        };
        self.listener.is_waiting(&self.stopped).then_some(())?;
        process.with_environment(|it| databases::to_copy(it, number, socket.0, real))?
    }

    /// Makes the call on the process's socket. It gives nothing if the address stays as it is.
    fn make(&self, call: Call, asked: &Address) -> Option<Result<()>> {
        let (process, socket) = self.socket()?;
        // berth's lines then go where the library would have put them.
        process.descriptor(STDERR.0).map(|stderr| kernel::copy_descriptor(stderr.0, STDERR));
        let stays = Cell::new(false);
        let attempt = |address: &Address| {
            stays.set(address.port() == asked.port());
            if stays.get() { Ok(()) } else { real(call, socket.0, address) }
        };
        let result = process.with_environment(|it| moved(it, call, socket.0, asked, attempt))?;
        (!stays.get()).then_some(result)
    }

    /// Shows the number that was asked for. It gives nothing if that end was not moved.
    fn naming(&self, call: Call) -> Option<Result<usize>> {
        let (_, socket) = self.socket()?;
        let address = address_at(call, socket.0)?;
        let shown = address.with_port(asked_number(call, socket.0, &address)?);
        let ([_, start, to_length, ..], mut room) = (self.stopped.arguments, [0; 4]);
        kernel::read_memory(self.thread(), to_length, &mut room)?;
        let length = usize::try_from(i32::from_ne_bytes(room)).ok()?.min(shown.length as usize);
        kernel::write_memory(self.thread(), start, shown.bytes.get(..length)?)?;
        kernel::write_memory(self.thread(), to_length, &shown.length.to_ne_bytes()).map(|()| Ok(0))
    }
}

fn real(call: Call, socket: Fd, address: &Address) -> Result<()> {
    let number = if call == Call::Bind { BIND } else { CONNECT };
    let arguments = [socket.0, address_of(&address.bytes), address.length as usize];
    // SAFETY: the address goes with its own length.
    match unsafe { sys::unfiltered(number, arguments) } {
        // Before Linux 5.19 a signal makes the program repeat a bind that has been made.
        Err(EINVAL) if address_at(call, socket).is_some_and(|it| it.port() == address.port()) => {
            Ok(())
        }
        result => result,
    }
}

/// The real address of the end that `call` sets.
fn address_at(call: Call, socket: Fd) -> Option<Address> {
    let number = if call == Call::Bind { GETSOCKNAME } else { GETPEERNAME };
    let (mut bytes, mut length) = ([0_u8; 128], 128_u32);
    let arguments = [socket.0, address_of(&raw mut bytes), address_of(&raw mut length)];
    // SAFETY: the buffer goes with its own length, and holds any address.
    unsafe {
        sys::unfiltered(number, arguments).ok().and_then(|()| Address::read(bytes.as_ptr(), length))
    }
}
