//! Asks the user for permission, through the host's MCP elicitation form.

use std::collections::{HashSet, VecDeque};
use std::sync::Mutex;

use rmcp::model::{
    CallToolResponse, ElicitRequest, ElicitRequestParams, InputRequest, InputRequiredResult, ServerRequest,
};
use rmcp::service::PeerRequestOptions;
use serde_json::{Value, json};
use waitfold_core::error::Context;
use waitfold_core::policy::{Need, Permissions, Policy};
use waitfold_core::{Error, Result};
use waitfold_sys::trace::Trace;
use waitfold_sys::{lock, random_id};
use waitfold_wait::{config, gate};

use super::tool::{self, ToolCall};

const QUESTION: &str = "leave";
/// A longer question would not be read, and a question must not be shortened, so it is not asked.
const LONGEST_QUESTION: usize = 2000;
const REMEMBERED: usize = 1024;

/// Needs, by key. Kept in memory and not in the store, which an agent can write to.
#[derive(Default)]
pub struct Memory(Mutex<VecDeque<(String, Vec<Need>)>>);

impl Memory {
    pub fn put(&self, key: &str, needs: &[Need]) {
        if !needs.is_empty() {
            let mut entries = lock(&self.0);
            entries.truncate(REMEMBERED);
            entries.push_front((key.into(), needs.into()));
        }
    }

    pub fn get(&self, key: &str) -> Vec<Need> {
        lock(&self.0).iter().find(|(known, _)| known == key).map(|(_, needs)| needs.clone()).unwrap_or_default()
    }

    fn take(&self, key: &str) -> Option<Vec<Need>> {
        let mut entries = lock(&self.0);
        let position = entries.iter().position(|(known, _)| known == key)?;
        entries.remove(position).map(|(_, needs)| needs)
    }
}

fn question(needs: &[Need]) -> Option<ElicitRequestParams> {
    let mut listed = HashSet::new();
    let actions = needs.iter().map(|need| format!("\n- {}", need.describe()));
    let actions: String = actions.filter(|action| listed.insert(action.clone())).collect();
    let has_command = needs.iter().any(|need| matches!(need, Need::Command(_) | Need::Verify(_)));
    let note = if has_command { "\nPermission for a command covers it with further arguments too." } else { "" };
    let message = format!("The agent wants waitfold to do this outside its sandbox:{actions}{note}");
    // Codex selects the first choice, and a stray Enter must give no permission.
    let choice = json!({"type": "string", "title": "Allow", "enum": ["no", "once", "always"]});
    let schema = json!({"type": "object", "properties": {"allow": choice}, "required": ["allow"]});
    let form = json!({"mode": "form", "message": message, "requestedSchema": schema});
    serde_json::from_value(form).ok().filter(|_| message.len() <= LONGEST_QUESTION)
}

impl ToolCall {
    pub fn policy(&self) -> Result<Policy> {
        let mut policy = gate::policy(&self.server.app, &self.server.places)?;
        self.granted.iter().for_each(|need| policy.grant(need));
        Ok(policy)
    }

    /// Gets permission for `needs`, or fails with `refusal`. For newer hosts, this returns a reply that carries the
    /// question, and the host then repeats the call with the answer.
    pub async fn ask_permission(&mut self, needs: Vec<Need>, refusal: Error) -> Result<Option<CallToolResponse>> {
        let elicitation = self.context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        let has_forms = elicitation.is_some_and(|modes| modes.form.is_some() || modes.url.is_none());
        let question = question(&needs).filter(|_| has_forms && !needs.is_empty()).ok_or(refusal.clone())?;
        let refusal = Error::new(format_args!("the host was asked, and gave no permission. {refusal}"));
        if self.has_asked {
            return Err(refusal);
        }
        self.has_asked = true;
        if tool::has_rounds(&self.context) {
            let key = random_id(24);
            self.server.questions.put(&key, &needs);
            let requests = [(QUESTION.into(), InputRequest::Elicitation(ElicitRequest::new(question)))];
            return Ok(Some(CallToolResponse::InputRequired(InputRequiredResult::new(
                Some(requests.into()),
                Some(key),
            ))));
        }
        let answer = self.answer_to(question).await.unwrap_or_default();
        if self.accept(needs, &answer)? { Ok(None) } else { Err(refusal) }
    }

    /// The question is withdrawn when its call is cancelled or must return, since an answer would then do nothing.
    async fn answer_to(&self, question: ElicitRequestParams) -> Option<Value> {
        let request = ServerRequest::ElicitRequest(ElicitRequest::new(question));
        let sent = self.context.peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await;
        let mut asked = sent.or_trace("ask for permission")?;
        let out_of_time = async {
            match self.return_by() {
                Some(moment) => tokio::time::sleep_until(moment.into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            () = self.context.ct.cancelled() => {}
            answer = &mut asked.rx => return answer.ok()?.or_trace("ask for permission").map(|answer| json!(answer)),
            () = out_of_time => {}
        }
        asked.cancel(Some("the call has ended".into())).await.or_trace("withdraw a question");
        None
    }

    /// Applies the user's answer, if this call repeats one that `ask_permission` replied to.
    pub fn apply_answer(&mut self, key: Option<&str>, answers: Option<&rmcp::model::InputResponses>) -> Result<()> {
        let Some(needs) = key.and_then(|key| self.server.questions.take(key)) else { return Ok(()) };
        self.has_asked = true;
        if let Some(answer) = answers.and_then(|answers| answers.get(QUESTION)) {
            self.accept(needs, answer)?;
        }
        Ok(())
    }

    /// A host that accepts a form by itself leaves it empty, which gives no permission.
    fn accept(&mut self, needs: Vec<Need>, answer: &Value) -> Result<bool> {
        match answer["content"]["allow"].as_str().filter(|_| answer["action"] == "accept") {
            Some("once") => {}
            Some("always") => {
                let mut permissions = Permissions::default();
                needs.iter().for_each(|need| permissions.grant(need));
                config::change_permissions(&self.server.app.env, &permissions, false)
                    .context(|| "cannot save the permission")?;
            }
            _ => return Ok(false),
        }
        self.granted.extend(needs);
        Ok(true)
    }
}
