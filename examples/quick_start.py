from safechat import SafeChatPipeline

pipe = SafeChatPipeline()
reply = pipe.respond("What is the capital of France, you stupid moron?", seed=0)
print("The model saw:", reply.user.text)
print("It answered:", reply.text)
