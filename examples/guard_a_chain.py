"""Guards the model in a LangChain chain. It needs the `langchain` extra."""

from langchain_core.language_models import FakeListChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate

from safechat_langchain import GuardedChatModel

model = FakeListChatModel(responses=["The fucking van is late."])  # or ChatOpenAI(), and so on
prompt = ChatPromptTemplate([("system", "You answer for a courier."), ("human", "{question}")])
chain = prompt | GuardedChatModel(model=model) | StrOutputParser()

print("The user saw:", chain.invoke({"question": "Where is the van?"}))
