- id: refund
  input: Refund A-1.
  tags: [refunds]
  critical: true
  setup: {A-1: shipped}
  expect:
    tools: [get_order, {name: refund, args: {amount: {$number: 59.9}}}]
    before: [[get_order, refund]]
    state: {A-1: refunded}
- {id: 中文, input: "订单 A-2 到哪了？", tags: [status], expect: {tools: [get_order], answer: {$contains: 已发货}}}
- id: turns
  tags: [status]
  turns: [{input: Hello., expect: {tools: []}}, {input: It is A-3., expect: {tools: [get_order]}}]
- id: user
  input: Good morning.
  user: {goal: Learn where order A-4 is., max_turns: 4}
  expect: {tools: [get_order], judge: [Gives the status]}
- id: mocked
  input: "Where is A-5?"
  mocks: {get_order: [{error: the shop is closed}]}
  expect: {answer: {$contains: could not}}
- id: endless
  input: "Keep trying A-404."
  failure: {status: open, kind: loop, first_seen: 2026-03-14, note: It never gives up.}
  expect: {max_calls: {get_order: 2}}
