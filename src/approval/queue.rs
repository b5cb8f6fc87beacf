//! Requests that wait for the user: merged, bounded, and answered or expired exactly once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak, mpsc};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::event::meta::{ApprovalRequested, ApprovalResolved};
use crate::event::{Ask, Body, Bus, Draft, Outcome, Proc, Reply, Ticket};
use crate::policy::{Grant, Scope};
use crate::sys::lock;

/// How long a request waits while a terminal shows its session, and while none does.
pub const EXPIRY: Duration = Duration::from_secs(60);
const UNWATCHED_EXPIRY: Duration = Duration::from_hours(1);
/// More distinct requests than this are refused at once.
const MAX_PENDING: usize = 32;
/// After a denial, the same request is refused without a prompt for this long: programs retry. After
/// a lasting grant it is approved, since a call may have been checked just before that came in force.
const QUIET: Duration = Duration::from_secs(5);

/// What the queue needs from its session.
pub trait Grantor: Send + Sync {
    /// For how long `grant` can be given, shortest first.
    fn scopes(&self, grant: &Grant) -> Vec<Scope>;
    /// What the user may give instead of `grant`, narrowest first: its folder, its repository.
    fn wider(&self, _grant: &Grant) -> Vec<Grant> {
        Vec::new()
    }
    /// Puts `grant` in force, or says why not.
    fn apply(&self, grant: &Grant, scope: Scope) -> Result<(), String>;
    /// The user has said no to `grant`.
    fn refuse(&self, _grant: &Grant) -> Result<(), String> {
        Ok(())
    }
    /// The list of pending requests has changed.
    fn changed(&self);
}

/// A request as the user sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    /// Never used again, so an answer cannot reach another request.
    pub id: u64,
    pub grant: Grant,
    /// Who asked first.
    pub proc: Option<Proc>,
    /// How many calls wait for it.
    pub waiting: usize,
    pub asked_at: Timestamp,
    pub expires: Timestamp,
    pub scopes: Vec<Scope>,
    /// Grants that include this one. [`Approvals::grant`] with one of them answers the request.
    pub wider: Vec<Grant>,
}

struct Request {
    shown: Pending,
    replies: HashMap<u64, Reply>,
    /// Gives the thread that expires the request a new time to wait. Dropping it ends that thread.
    timer: mpsc::Sender<Duration>,
}

#[derive(Default)]
struct Queue {
    requests: Vec<Request>,
    denied: Vec<(Grant, Instant)>,
    given: Vec<(Grant, Instant)>,
    last_id: u64,
    is_unwatched: bool,
}

impl Queue {
    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn remove(&mut self, id: u64) -> Option<Request> {
        let index = self.requests.iter().position(|request| request.shown.id == id)?;
        Some(self.requests.remove(index))
    }
}

pub struct Approvals {
    this: Weak<Self>,
    queue: Mutex<Queue>,
    bus: Bus,
    grantor: Arc<dyn Grantor>,
    /// How long a request waits, or nothing if there is nobody to ask.
    expiry: Option<Duration>,
}

impl Approvals {
    pub fn new(bus: Bus, grantor: Arc<dyn Grantor>, expiry: Option<Duration>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            queue: Mutex::default(),
            bus,
            grantor,
            expiry,
        })
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    pub fn is_watched(&self) -> bool {
        !self.queue().is_unwatched
    }

    /// Says whether a terminal shows the session. The time of each waiting request starts again.
    pub fn set_watched(&self, is_watched: bool) {
        let mut queue = self.queue();
        queue.is_unwatched = !is_watched;
        if let Some(expiry) = self.expiry(&queue) {
            for request in &mut queue.requests {
                request.shown.expires = Timestamp::now() + expiry;
                // If the thread has ended, it is about to expire the request.
                let _ = request.timer.send(expiry);
            }
        }
        drop(queue);
        self.grantor.changed();
    }

    fn expiry(&self, queue: &Queue) -> Option<Duration> {
        self.expiry.map(|expiry| if queue.is_unwatched { UNWATCHED_EXPIRY } else { expiry })
    }

    /// Oldest first.
    pub fn pending(&self) -> Vec<Pending> {
        let queue = self.queue();
        queue
            .requests
            .iter()
            .map(|request| Pending { waiting: request.replies.len(), ..request.shown.clone() })
            .collect()
    }

    /// Approves request `id` for `scope`, or denies it. If the grant cannot be put in force, that is a denial.
    pub fn answer(&self, id: u64, scope: Option<Scope>) -> Result<(), String> {
        let mut queue = self.queue();
        let shown = &queue
            .requests
            .iter()
            .find(|request| request.shown.id == id)
            .ok_or("that request is over")?
            .shown;
        check_scope(&shown.scopes, scope)?;
        if scope.is_none() {
            let denied = (shown.grant.clone(), Instant::now() + QUIET);
            queue.denied.push(denied);
        }
        let request = queue.remove(id).ok_or("that request is over")?;
        drop(queue);
        let applied = match scope {
            Some(scope) => self.grantor.apply(&request.shown.grant, scope).map(|()| Some(scope)),
            None => self.grantor.refuse(&request.shown.grant).map(|()| None),
        };
        let (scope, grant) = (applied.clone().unwrap_or(None), request.shown.grant.clone());
        self.resolve(
            request,
            if scope.is_some() { Outcome::Approved } else { Outcome::Denied },
            scope,
        );
        if let Some(scope) = scope.filter(|scope| *scope > Scope::Once) {
            self.approve_included(grant, scope);
        }
        applied.map(drop)
    }

    /// Gives what no call has asked for, as from a denial's detail view. That also approves each
    /// waiting request of which it is a wider form.
    pub fn grant(&self, grant: Grant, scope: Scope) -> Result<(), String> {
        if let Some(waiting) = self.pending().into_iter().find(|pending| pending.grant == grant) {
            return self.answer(waiting.id, Some(scope));
        }
        let scope = scope.max(Scope::Session);
        check_scope(&self.grantor.scopes(&grant), Some(scope))?;
        self.grantor.apply(&grant, scope)?;
        let id = self.queue().next_id();
        self.emit(id, None, requested(&grant));
        self.emit(id, None, resolved(&grant, Outcome::Approved, Some(scope)));
        self.approve_included(grant, scope);
        Ok(())
    }

    /// Approves the requests that a lasting `grant` includes, also those that came while it was
    /// being put in force.
    fn approve_included(&self, grant: Grant, scope: Scope) {
        let mut queue = self.queue();
        let is_included = |it: &mut Request| includes(&grant, &it.shown.grant, &it.shown.wider);
        let included = Vec::from_iter(queue.requests.extract_if(.., is_included));
        queue.given.push((grant, Instant::now() + QUIET));
        drop(queue);
        for request in included {
            self.resolve(request, Outcome::Approved, Some(scope));
        }
    }

    /// Cancels what still waits, at the end of the session.
    pub fn close(&self) {
        let requests = std::mem::take(&mut self.queue().requests);
        requests.into_iter().for_each(|request| self.resolve(request, Outcome::Cancelled, None));
    }

    fn resolve(&self, request: Request, outcome: Outcome, scope: Option<Scope>) {
        let Pending { id, grant, proc, .. } = request.shown;
        self.emit(id, proc, resolved(&grant, outcome, scope));
        request.replies.into_values().for_each(|reply| reply(scope));
        self.grantor.changed();
    }

    fn emit(&self, id: u64, proc: Option<Proc>, body: Body) {
        self.bus.emit(Draft { body, proc, corr: Some(format!("approval-{id}").into()) });
    }

    /// The place in the queue of a new request for `grant`, unless it is to be refused at once.
    fn open(&self, queue: &mut Queue, grant: Grant, proc: Option<Proc>) -> Option<usize> {
        let (expiry, now) = (self.expiry(queue)?, Instant::now());
        queue.denied.retain(|(_, until)| *until > now);
        if queue.requests.len() >= MAX_PENDING
            || queue.denied.iter().any(|(denied, _)| *denied == grant)
        {
            return None;
        }
        let scopes = Some(self.grantor.scopes(&grant)).filter(|scopes| !scopes.is_empty())?;
        let (id, this, (timer, over)) = (queue.next_id(), self.this.clone(), mpsc::channel());
        let expire = move || {
            let mut waited = Ok(expiry);
            while let Ok(time) = waited {
                waited = over.recv_timeout(time);
            }
            let approvals =
                (waited == Err(mpsc::RecvTimeoutError::Timeout)).then(|| this.upgrade())??;
            let request = approvals.queue().remove(id)?;
            approvals.resolve(request, Outcome::Expired, None);
            Some(())
        };
        std::thread::Builder::new().name("approval".into()).spawn(expire).ok()?;
        self.emit(id, proc.clone(), requested(&grant));
        let wider = self.grantor.wider(&grant);
        let (asked_at, expires) = (Timestamp::now(), Timestamp::now() + expiry);
        let shown = Pending { id, grant, proc, waiting: 0, asked_at, expires, scopes, wider };
        queue.requests.push(Request { shown, replies: HashMap::new(), timer });
        Some(queue.requests.len() - 1)
    }
}

impl Ask for Approvals {
    fn ask(&self, grant: Grant, proc: Option<Proc>, reply: Reply) -> Ticket {
        self.wait(grant, proc, reply, Scope::Once)
    }

    fn ask_lasting(&self, grant: Grant, proc: Option<Proc>, reply: Reply) -> Ticket {
        self.wait(grant, proc, reply, Scope::Session)
    }
}

impl Approvals {
    fn wait(&self, grant: Grant, proc: Option<Proc>, reply: Reply, least: Scope) -> Ticket {
        let mut queue = self.queue();
        queue.given.retain(|(_, until)| *until > Instant::now());
        let wider = if queue.given.is_empty() { Vec::new() } else { self.grantor.wider(&grant) };
        if queue.given.iter().any(|(given, _)| includes(given, &grant, &wider)) {
            drop(queue);
            reply(Some(Scope::Session));
            return Box::new(());
        }
        let same = queue.requests.iter().position(|request| request.shown.grant == grant);
        let Some(index) = same.or_else(|| self.open(&mut queue, grant, proc)) else {
            drop(queue);
            reply(None);
            return Box::new(());
        };
        let waiter = queue.next_id();
        queue.requests[index].replies.insert(waiter, reply);
        queue.requests[index].shown.scopes.retain(|scope| *scope >= least);
        drop(queue);
        self.grantor.changed();
        Box::new(Waiter { approvals: self.this.clone(), id: waiter })
    }
}

/// One waiting call. A request is cancelled when its last waiter leaves.
struct Waiter {
    approvals: Weak<Approvals>,
    id: u64,
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let Some(approvals) = self.approvals.upgrade() else { return };
        let mut queue = approvals.queue();
        let Some(request) =
            queue.requests.iter_mut().find(|request| request.replies.contains_key(&self.id))
        else {
            return;
        };
        // Dropped after the lock: what it holds may hold tickets.
        let _reply = request.replies.remove(&self.id);
        let abandoned =
            request.replies.is_empty().then_some(request.shown.id).and_then(|id| queue.remove(id));
        drop(queue);
        match abandoned {
            Some(request) => approvals.resolve(request, Outcome::Cancelled, None),
            None => approvals.grantor.changed(),
        }
    }
}

/// Whether `given` allows what was `asked`, of which these are the `wider` forms.
fn includes(given: &Grant, asked: &Grant, wider: &[Grant]) -> bool {
    given == asked || wider.contains(given)
}

fn check_scope(possible: &[Scope], scope: Option<Scope>) -> Result<(), String> {
    let how = match scope.filter(|scope| !possible.contains(scope)) {
        None => return Ok(()),
        Some(Scope::Once) => "once",
        Some(Scope::Session) => "for the session",
        Some(Scope::Always) => "always",
        Some(Scope::Everywhere) => "for all projects",
    };
    Err(format!("this cannot be allowed {how}"))
}

fn requested(grant: &Grant) -> Body {
    Body::ApprovalRequested(ApprovalRequested {
        kind: grant.kind().into(),
        target: grant.target().into(),
    })
}

fn resolved(grant: &Grant, outcome: Outcome, scope: Option<Scope>) -> Body {
    Body::ApprovalResolved(ApprovalResolved {
        kind: grant.kind().into(),
        target: grant.target().into(),
        outcome,
        scope,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Collector;

    /// Gives every port but 13. Port 1 is the wider form of port 2.
    struct Ports;

    impl Grantor for Ports {
        fn scopes(&self, _: &Grant) -> Vec<Scope> {
            vec![Scope::Once, Scope::Session]
        }
        fn wider(&self, grant: &Grant) -> Vec<Grant> {
            Vec::from_iter((*grant == Grant::HostPort(2)).then_some(Grant::HostPort(1)))
        }
        fn apply(&self, grant: &Grant, _: Scope) -> Result<(), String> {
            if *grant == Grant::HostPort(13) { Err("no".into()) } else { Ok(()) }
        }
        fn changed(&self) {}
    }

    fn queue(expiry: Option<Duration>) -> (Arc<Approvals>, Arc<Collector>) {
        let events = Arc::new(Collector::default());
        (Approvals::new(events.clone(), Arc::new(Ports), expiry), events)
    }

    fn ask(approvals: &Approvals, port: u16) -> (Ticket, mpsc::Receiver<Option<Scope>>) {
        let (send, answer) = mpsc::channel();
        (
            approvals.ask(
                Grant::HostPort(port),
                None,
                Box::new(move |scope| send.send(scope).unwrap()),
            ),
            answer,
        )
    }

    fn outcomes(events: &Collector) -> Vec<Outcome> {
        let outcome = |draft: Draft| {
            if let Body::ApprovalResolved(meta) = draft.body { Some(meta.outcome) } else { None }
        };
        events.take().into_iter().filter_map(outcome).collect()
    }

    #[test]
    fn duplicates_merge_and_share_one_answer() {
        let (approvals, events) = queue(Some(EXPIRY));
        let (first, second) = (ask(&approvals, 80), ask(&approvals, 80));
        let [pending] = &approvals.pending()[..] else { panic!() };
        assert_eq!(pending.waiting, 2);
        assert!(approvals.answer(pending.id, Some(Scope::Always)).is_err());
        approvals.answer(pending.id, Some(Scope::Session)).unwrap();
        assert_eq!([first.1.recv(), second.1.recv()], [Ok(Some(Scope::Session)); 2]);
        assert!(approvals.answer(pending.id, Some(Scope::Once)).is_err());
        assert_eq!(outcomes(&events), [Outcome::Approved]);
    }

    #[test]
    fn an_unanswered_request_expires_to_a_refusal() {
        let (approvals, events) = queue(Some(Duration::from_millis(1)));
        let (_ticket, answer) = ask(&approvals, 80);
        assert_eq!(answer.recv(), Ok(None));
        assert_eq!(outcomes(&events), [Outcome::Expired]);
    }

    #[test]
    fn a_request_waits_longer_while_no_terminal_shows_it() {
        let (approvals, _) = queue(Some(Duration::from_millis(1)));
        approvals.set_watched(false);
        let (_ticket, answer) = ask(&approvals, 80);
        assert!(answer.recv_timeout(Duration::from_millis(50)).is_err());
        approvals.set_watched(true);
        assert_eq!(answer.recv(), Ok(None));
    }

    #[test]
    fn the_last_waiter_to_leave_cancels() {
        let (approvals, events) = queue(Some(EXPIRY));
        let (first, second) = (ask(&approvals, 80), ask(&approvals, 80));
        drop(first);
        assert_eq!(approvals.pending().len(), 1);
        drop(second);
        assert_eq!((approvals.pending(), outcomes(&events)), (vec![], vec![Outcome::Cancelled]));
    }

    #[test]
    fn a_flood_is_refused_and_leaves_the_first_request_in_place() {
        let (approvals, _) = queue(Some(EXPIRY));
        let asked: Vec<_> = (100..1100).map(|port| ask(&approvals, port)).collect();
        assert_eq!(approvals.pending()[0].grant, Grant::HostPort(100));
        assert_eq!(
            asked.iter().filter(|(_, answer)| answer.try_recv() == Ok(None)).count(),
            1000 - MAX_PENDING
        );
    }

    #[test]
    fn a_grant_that_fails_is_a_denial() {
        let (approvals, events) = queue(Some(EXPIRY));
        let (_ticket, answer) = ask(&approvals, 13);
        assert!(approvals.answer(approvals.pending()[0].id, Some(Scope::Session)).is_err());
        assert_eq!((answer.recv(), outcomes(&events)), (Ok(None), vec![Outcome::Denied]));
    }

    #[test]
    fn with_nobody_to_ask_the_refusal_is_immediate() {
        assert_eq!(ask(&queue(None).0, 80).1.try_recv(), Ok(None));
    }

    #[test]
    fn a_call_that_was_checked_just_before_its_grant_does_not_wait() {
        for given in [2, 1] {
            let (approvals, _) = queue(Some(EXPIRY));
            let (_ticket, during) = ask(&approvals, 2);
            approvals.approve_included(Grant::HostPort(given), Scope::Session);
            let (_ticket, after) = ask(&approvals, 2);
            assert_eq!([during, after].map(|it| it.try_recv()), [Ok(Some(Scope::Session)); 2]);
            assert_eq!(approvals.pending(), []);
        }
    }
}
