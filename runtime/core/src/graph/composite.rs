//! Steps that are built as one, and what they are called.

use super::{GRAPH, Graph, Node, NodeId};

/// While this lives, new steps are parts of one composite.
pub(crate) struct Composite {
    id: u64,
}

impl Composite {
    /// For one of our own transforms. Errors give its name, and not those of its parts.
    #[inline(never)]
    pub fn open(name: &str) -> Composite {
        let composite = Composite::of_user(name);
        let call = (composite.id, name.to_owned());
        GRAPH.lock().call.get_or_insert(call);
        composite
    }

    /// For steps that the user builds. Errors give its name, and then the step's.
    #[inline(never)]
    pub fn of_user(name: &str) -> Composite {
        let mut graph = GRAPH.lock();
        graph.next_id += 1;
        let id = graph.next_id;
        graph.composite.get_or_insert((id, name.to_owned()));
        Composite { id }
    }

    /// The name of our own transform that is being built, if any.
    pub fn called() -> Option<String> {
        Some(GRAPH.lock().call.as_ref()?.1.clone())
    }
}

impl Drop for Composite {
    #[inline(never)]
    fn drop(&mut self) {
        let mut graph = GRAPH.lock();
        graph.composite.take_if(|it| it.0 == self.id);
        graph.call.take_if(|it| it.0 == self.id);
    }
}

impl Node {
    /// The transform that the user called for it, after any composite of the user's that it is in.
    pub fn title(&self) -> String {
        let called = self.call.as_ref().map_or(&self.label, |it| &it.1);
        match &self.composite {
            Some((_, name)) if name != called => format!("{name}/{called}"),
            _ => called.clone(),
        }
    }

    /// What a graph calls it, with its composite folded.
    pub fn folded_label(&self) -> &str {
        self.composite.as_ref().map_or(&self.label, |it| &it.1)
    }
}

impl Graph {
    /// Names the step, or the outermost finished composite that it is a part of.
    pub fn rename(&mut self, id: NodeId, label: &str) {
        let Ok(index) = self.index_of(self.resolve(id)) else {
            return;
        };
        let node = &mut self.nodes[index];
        let composite = node.composite.as_ref().filter(|_| self.composite.is_none());
        let call = node.call.as_ref().filter(|_| self.call.is_none());
        let Some(&(finished, _)) = composite.or(call) else {
            node.label = label.to_owned();
            return;
        };
        let nodes = self.nodes.node_weights_mut();
        let composites = nodes.flat_map(|it| it.composite.iter_mut().chain(&mut it.call));
        for (_, name) in composites.filter(|it| it.0 == finished) {
            *name = label.to_owned();
        }
    }
}
