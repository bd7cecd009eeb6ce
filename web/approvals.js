/** @import {Approval, Scene} from "./types.js" */
import { isAllowed, verdictButtons } from "./actions.js";
import { addressWith } from "./address.js";
import { h } from "./dom.js";
import { commandLine, counted, dotted, ids, timeLimit, until } from "./format.js";
import { cutNote, emptyNote, jobLink, panel, sentence } from "./parts.js";
import { pager } from "./paging.js";

const overviewRows = 3;

/** All that is being judged is shown, and the whole command. @param {Scene} scene @param {Approval} approval */
function approvalRow(scene, approval) {
  const { job, rule, rejection } = approval;
  const count = approval.last_id - approval.first_id + 1;
  const others = count > 1 && `the first of ${count} jobs, whose commands may differ`;
  const total = approval.total_gpus > 0 ? `, which is ${counted(approval.total_gpus, "card")} in all` : "";
  const needs = count > 1 ? `each needs ${job.needs}${total}` : job.needs;
  const request = [job.user, job.via && `via ${job.via}`, needs, timeLimit(job)];
  const environment = dotted(
    job.image && `image: ${job.image}`,
    ...job.mounts.map((mount) => `mount: ${mount}`),
    job.setup && `set-up: ${job.setup}`,
  );
  return h(
    "div.approval",
    { "data-key": ids(approval) },
    jobLink(ids(approval), { "data-row": true }),
    h(
      "div",
      {},
      h("div", {}, job.name && h("b", {}, `${job.name} `), h("code", {}, commandLine(job))),
      environment && h("div", {}, h("code", {}, environment)),
      h("div.muted", {}, dotted(others, ...request, `rule: ${rule}`, `expires ${until(approval.expires_at)}`)),
      approval.obstacle && h("div.note", {}, "As things are, it could not run anyway: ", sentence(approval.obstacle)),
      rejection && h("div.note", {}, `Earlier ${rejection}`),
    ),
    h(
      "div.buttons",
      {},
      !isAllowed(scene, "approve", job) && h("span.muted", {}, `for ${scene.status.admin ? "another" : "an"} admin to approve`),
      verdictButtons(scene, { ids: ids(approval), states: ["held"], jobs: [job] }),
    ),
  );
}

/** @param {Scene} scene @param {Approval[]} approvals @param {Node | false} footer */
export function approvalsPanel(scene, approvals, footer = false) {
  const none = emptyNote("Nothing waits for approval", "Jobs that match an `[[approval]]` rule are held here.");
  return panel("Approvals", null, approvals.length ? approvals.map((approval) => approvalRow(scene, approval)) : none, footer);
}

/** @param {Scene} scene */
export function oldestApprovals(scene) {
  const { body, next } = scene.approvals;
  const more =
    body.length > overviewRows &&
    cutNote(`The oldest ${overviewRows} of ${body.length}${next ? "+" : ""}.`, "See all", "#/approvals");
  return body.length > 0 && approvalsPanel(scene, body.slice(0, overviewRows), more);
}

/** @param {Scene} scene */
export async function approvalsView(scene) {
  const from = scene.query.get("from");
  const later = from ? await scene.reader.page("v1/approvals", { from }) : null;
  // Once all from there on are decided, the earlier ones are next.
  if (later?.body.length === 0) location.replace(addressWith({ from: null }));
  const { body, next } = later?.body.length ? later : scene.approvals;
  return [approvalsPanel(scene, body, pager(scene.query, next, "More wait for approval."))];
}
