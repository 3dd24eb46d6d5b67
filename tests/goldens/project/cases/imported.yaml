- id: weather
  input: 杭州天气？
  expect: {tools: [{name: weather, args: {city: 杭州}}], forbid: [book], answer: {$contains: 晴}, max_steps: 2}
