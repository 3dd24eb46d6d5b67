- {id: text, input: "Where is A-1?", expect: {answer: {$text: it has shipped.}}}
- {id: text.unseen-calls, input: "Where is A-1?", expect: {forbid: [refund], max_steps: 1, max_total_tokens: 50}}
- {id: pieces, input: "Where is A-1?", expect: {answer: {$regex: "shipped\\.$"}}}
- id: messages
  input: [{role: user, content: "Where is A-1?"}]
  expect: {tools_one_of: [[search], [{name: get_order, args: {order_id: A-1}, exact: true}]], extra_tools: false}
- id: careless
  input: Refund A-1.
  expect:
    tools: [get_order, {name: refund, args: {order_id: A-1, amount: {$between: [1, 60]}}}]
    extra_tools: false
    forbid: [{name: refund, args: {force: true}}]
    max_calls: {refund: 1}
    before: [[get_order, refund]]
    answer: {$all: [{$number: 59.9, $tolerance: 0.01}, {$not: {$contains: refunded}}]}
    format: {type: object}
    max_steps: 2
    levels: {max_calls: warn}
- id: recorded
  input: "Where is A-1?"
  metadata: {owner: Li}
  expect: {tools: [get_order], order: any, state: {A-1: {$one_of: [lost, late]}}, max_total_tokens: 500}
- id: structured
  input: {order: A-1}
  expect:
    format: {type: object, required: [total]}
    answer:
      $exact:
        order: {$literal: A-1}
        total: {$schema: {type: number}}
        items: {$unordered: [teapot, {$any: true}]}
        note: {$optional: gift}
- id: marked
  input: "Where is A-1?"
  mocks: {get_order: [{error: timeout, times: 1}, {args: {order_id: A-1}, returns: {status: lost}}]}
  expect: {tools: [get_order, get_order], answer: {$contains: lost}}
- id: client
  turns:
    - {input: Hello., expect: {answer: {$contains: which order}}}
    - {input: It is A-2., expect: {answer: {$contains: lost}}}
  expect: {max_cost: 0.0001, max_seconds: 200}
- {id: client.outage, input: Fail., expect: {answer: {$contains: shipped}}}
- id: client.judged
  input: "Where is A-3?"
  expect:
    judge: [Gives the status, Apologises]
    rubrics: [faithfulness]
    reference: It has shipped.
- {id: openai_plain, input: "Where is A-4?", expect: {tools: [{name: get_order, args: {order_id: A-4}}]}}
- {id: openai_streamed, input: "订单 A-5 到哪了？", expect: {answer: {$contains: 已发货}}}
- {id: openai_responses, input: "Where is A-6?", expect: {tools: [get_order]}}
- {id: anthropic, input: "Where is A-7?", expect: {tools: [{name: get_order, args: {order_id: A-8}}]}}
- {id: crash, input: Pay., expect: {answer: {$contains: paid}}}
- {id: secret, input: Log me in., expect: {tools: [log_in], answer: {$contains: welcome}}}
